"""Long runs, for leaks and drift."""
