"""What FunASR's three families share."""
