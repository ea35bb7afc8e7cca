"""Fetches and prepares models, and writes a repository of them."""
