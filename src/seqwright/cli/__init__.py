"""The command line. Results go to standard output, and everything else to standard error."""

from seqwright.cli.app import main

__all__ = ["main"]
