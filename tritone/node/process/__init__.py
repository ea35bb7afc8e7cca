"""Launches Triton and keeps it running."""
