"""This package answers with trained models over HTTP. Its web framework is an extra, so this file imports nothing."""
