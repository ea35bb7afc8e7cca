"""Turns the embeddings that a node gives into speaker labels."""
