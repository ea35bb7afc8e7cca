"""Against the peers: `make perf`."""
