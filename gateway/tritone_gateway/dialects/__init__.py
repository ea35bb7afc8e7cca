"""Wire protocols, each a translator without I/O. `seam.py` says what one must do."""
