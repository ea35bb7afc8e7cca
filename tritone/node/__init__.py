"""Fetches and prepares models, writes a repository, and launches and watches Triton."""
