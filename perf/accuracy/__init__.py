"""How right the words are."""
