"""The nodes: where they are, how they are doing, and which one takes a stream."""
