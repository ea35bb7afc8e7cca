"""Searches and their parts, which several families share."""
