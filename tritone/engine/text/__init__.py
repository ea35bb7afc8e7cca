"""From tokens to words, and from words to text as it is written."""
