"""Posts the events of a stream to an address that the operator allows."""
