"""Tritone's own protocol."""
