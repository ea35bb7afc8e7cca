"""The three stages of an ensemble. Each takes a batch and answers every member of it."""
