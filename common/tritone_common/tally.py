"""Counts that a limit applies to, in one process or across several."""

import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

_FIRST_WAIT_SECONDS, _LOCK_WAIT_MS = 30, 1_000


class Tally:
    """Amounts by name, for a process that is alone. Any thread may call it."""

    def __init__(self) -> None:
        self._own: Counter[str] = Counter()
        self._lock = threading.RLock()

    def add(self, name: str, amount: int, limit: int | None = None) -> bool:
        with self._lock:
            return self.set(name, self._own[name] + amount, limit)

    def set(self, name: str, own: int, limit: int | None = None) -> bool:
        """Change this process's share, unless the total would then be above the limit."""
        with self._lock:
            if fits := limit is None or own + sum(self.others(name)) <= limit:
                self._own[name] = own
            return fits

    def total(self, name: str) -> int:
        return self._own[name] + sum(self.others(name))

    def others(self, name: str) -> list[int]:
        """The share of each other process that has had one."""
        return []


class SharedTally(Tally):
    """The processes meet in an SQLite file, whose locks end with a process that is killed.

    Each is a `member`. One that takes the place of another starts from nothing. While a member
    hangs with the lock, all that has a limit is refused, and other changes are written later.
    """

    def __init__(self, file: Path, member: str) -> None:
        import sqlite3  # a Python without it can still run one process

        super().__init__()
        self._member, self._trouble = member, sqlite3.OperationalError
        self._written: Counter[str] = Counter()
        self._database = sqlite3.connect(
            file, _FIRST_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("PRAGMA journal_mode = MEMORY")  # so it works on a full disk
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS shares"
            " (name, member, amount, PRIMARY KEY (name, member)) WITHOUT ROWID"
        )
        self._database.execute("DELETE FROM shares WHERE member = ?", (member,))
        self._database.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_MS}")

    def set(self, name: str, own: int, limit: int | None = None) -> bool:
        with self._lock:
            before = self._own[name]
            if limit is None:
                self._own[name] = own
                if self._own == self._written:
                    return True
            try:
                self._database.execute("BEGIN IMMEDIATE")
                with self._database:  # which commits, or rolls back
                    fits = super().set(name, own, limit)
                    changes = self._own.items() - self._written.items()
                    rows = [(each, self._member, amount) for each, amount in changes]
                    self._database.executemany("REPLACE INTO shares VALUES (?, ?, ?)", rows)
            except self._trouble:
                self._own[name] = own if limit is None else before
                return limit is None
            self._written = self._own.copy()
            return fits

    def others(self, name: str) -> list[int]:
        query = "SELECT amount FROM shares WHERE name = ? AND member != ?"
        with self._lock, suppress(self._trouble):
            return [amount for (amount,) in self._database.execute(query, (name, self._member))]
        return []
