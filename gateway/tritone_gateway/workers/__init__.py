"""A gateway of several processes on one port. The first starts the others, and serves too."""
