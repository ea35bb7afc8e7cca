"""What the node, the gateway and the client share. It has no public Python API."""
