"""Counts that a limit applies to, in one process or across several."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LOCK_WAIT_SECONDS = 5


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
            if limit is None and own == self._own[name]:
                return True
            with self._exclusive():
                if limit is not None and own + sum(self.others(name)) > limit:
                    return False
                self._publish(name, own)
            self._own[name] = own
            return True

    def total(self, name: str) -> int:
        return self._own[name] + sum(self.others(name))

    def others(self, name: str) -> list[int]:
        """The share of each other process that has had one."""
        return []

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        yield

    def _publish(self, name: str, own: int) -> None:
        return


class SharedTally(Tally):
    """The processes meet in an SQLite file, whose locks end with a process that is killed.

    Each is a `member`. One that takes the place of another starts from nothing.
    """

    def __init__(self, file: Path, member: str) -> None:
        import sqlite3  # a Python without it can still run one process

        super().__init__()
        self._member = member
        self._database = sqlite3.connect(
            file, _LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("PRAGMA journal_mode = MEMORY")  # so it works on a full disk
        with self._exclusive():
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS shares"
                " (name, member, amount, PRIMARY KEY (name, member)) WITHOUT ROWID"
            )
            self._database.execute("DELETE FROM shares WHERE member = ?", (member,))

    def others(self, name: str) -> list[int]:
        query = "SELECT amount FROM shares WHERE name = ? AND member != ?"
        with self._lock:
            return [amount for (amount,) in self._database.execute(query, (name, self._member))]

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        with self._database:  # which commits, or rolls back
            yield

    def _publish(self, name: str, own: int) -> None:
        self._database.execute("REPLACE INTO shares VALUES (?, ?, ?)", (name, self._member, own))
