"""This package holds one module for each file format."""
