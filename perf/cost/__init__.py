"""Where the CPU time goes."""
