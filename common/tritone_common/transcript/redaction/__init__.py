"""Masks card numbers and the like in a stream's events."""
