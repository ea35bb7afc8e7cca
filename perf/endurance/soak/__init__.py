"""A seeded mix of calls, jobs and faults. `__main__.py` says what it checks."""
