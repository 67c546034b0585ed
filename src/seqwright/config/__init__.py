"""The schema of a whole config, and reading one."""

from seqwright.config.loading import ConfigSource, read_document
from seqwright.config.schema import Config

__all__ = ["Config", "ConfigSource", "read_document"]
