"""Counts that a limit applies to, in one process or across several."""

import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from tritone_common.process.scratch import restore_folder

_FIRST_WAIT_SECONDS, _LOCK_WAIT_MS = 30, 1_000


class SharedCounter:
    """Amounts by name, for a process that is alone. Any thread may call it."""

    def __init__(self) -> None:
        self._own: Counter[str] = Counter()
        self._lock = threading.RLock()
        self.inherited: list[str] = []  # the names of which a killed predecessor had a share

    def add(self, name: str, amount: int, limit: int | None = None) -> bool:
        with self._lock:
            return self.set(name, self._own[name] + amount, limit)

    def set(self, name: str, own: int, limit: int | None = None) -> bool:
        """Change this process's share, unless the total would then be above the limit."""
        with self._lock:
            if fits := limit is None or own + sum(self.others(name)) <= limit:
                self._own[name] = own
            return fits

    def forget(self, name: str) -> None:
        """For a name that will not come again. The others may see it until the next change."""
        with self._lock:
            del self._own[name]

    def total(self, name: str) -> int:
        return self._own[name] + sum(self.others(name))

    def others(self, name: str) -> list[int]:
        """The share of each other process that has had one."""
        return []


class SqliteCounter(SharedCounter):
    """The processes meet in an SQLite file, whose locks end with a process that is killed.

    Each is a `member`. One that takes the place of another starts from nothing. While a member
    hangs with the lock, all that has a limit is refused, and other changes are written later.
    If the file is removed, each member writes its shares to a new one at its next change.
    """

    def __init__(self, file: Path, member: str) -> None:
        import sqlite3  # a Python without it can still run one process

        super().__init__()
        self._file, self._member, self._trouble = file, member, (sqlite3.OperationalError, OSError)
        self._connect = partial(sqlite3.connect, isolation_level=None, check_same_thread=False)
        self._written: Counter[str] = Counter()
        self.inherited = self._open(_FIRST_WAIT_SECONDS)

    def set(self, name: str, own: int, limit: int | None = None) -> bool:
        with self._lock:
            before = self._own[name]
            if limit is None:
                self._own[name] = own
            try:
                if self._is_removed():
                    self._open(_LOCK_WAIT_MS / 1000)
                if limit is None and self._own == self._written:
                    return True
                self._database.execute("BEGIN IMMEDIATE")
                with self._database:  # which commits, or rolls back
                    fits = super().set(name, own, limit)
                    changes = self._own.items() - self._written.items()
                    rows = [(each, self._member, amount) for each, amount in changes]
                    self._database.executemany("REPLACE INTO shares VALUES (?, ?, ?)", rows)
                    gone = [
                        (each, self._member) for each in self._written.keys() - self._own.keys()
                    ]
                    self._database.executemany(
                        "DELETE FROM shares WHERE name = ? AND member = ?", gone
                    )
            except self._trouble:
                self._own[name] = own if limit is None else before
                return limit is None
            self._written = self._own.copy()
            return fits

    def others(self, name: str) -> list[int]:
        query = "SELECT amount FROM shares WHERE name = ? AND member != ?"
        with self._lock, suppress(*self._trouble):
            return [amount for (amount,) in self._database.execute(query, (name, self._member))]
        return []

    def _is_removed(self) -> bool:
        return not (self._file.exists() and self._file.stat().st_ino == self._inode)

    def _open(self, patience: float) -> list[str]:
        """Return the names of which the member's predecessor had a share."""
        restore_folder(self._file.parent)
        database, member = self._connect(self._file, patience), (self._member,)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("PRAGMA journal_mode = MEMORY")  # so it works on a full disk
        database.execute(
            "CREATE TABLE IF NOT EXISTS shares"
            " (name, member, amount, PRIMARY KEY (name, member)) WITHOUT ROWID"
        )
        left = database.execute("SELECT name FROM shares WHERE member = ? AND amount", member)
        names = [name for (name,) in left]
        database.execute("DELETE FROM shares WHERE member = ?", member)
        database.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_MS}")
        self._inode, self._database = self._file.stat().st_ino, database
        self._written.clear()
        return names
