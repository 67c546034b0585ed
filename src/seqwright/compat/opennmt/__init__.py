"""This package reads OpenNMT-tf's YAML and model files, of v1 and v2, and runs its programs with them."""
