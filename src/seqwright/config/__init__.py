"""The schema of a whole config, and reading one."""

from seqwright.config.loading import ConfigSource, Loader, read_document
from seqwright.config.schema import Config

__all__ = ["Config", "ConfigSource", "Loader", "read_document"]
