"""This package defines a whole config, and reads one from a file or from Python."""

from seqwright.config.loading import ConfigSource, Loader, read_document
from seqwright.config.schema import Config

__all__ = ["Config", "ConfigSource", "Loader", "read_document"]
