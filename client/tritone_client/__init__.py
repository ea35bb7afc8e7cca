"""The Python client of Tritone."""
