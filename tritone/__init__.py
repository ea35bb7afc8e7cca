"""Tritone's inference node and command line. Nothing in this package is a public Python API."""

__all__: list[str] = []
