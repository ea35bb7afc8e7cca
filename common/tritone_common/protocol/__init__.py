"""What callers, gateways and nodes say to each other: options, events, errors and models."""
