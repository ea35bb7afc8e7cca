"""Checks and measures a GPU."""
