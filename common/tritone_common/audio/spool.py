"""Keeps audio in the temporary folder until all of it is here."""

import contextlib
import errno
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.audio_format import AudioError

MAX_SPOOL_MIB = 4096  # for one file that cannot be decoded until all of it is here
MAX_TOTAL_SPOOL_MIB = 8192

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)

_TAKEN = "spooled MiB"

_counter = SharedCounter()


def share_room(counter: SharedCounter) -> None:
    """Keep to the total together with the other processes that do."""
    global _counter
    _counter = counter


@contextlib.contextmanager
def spooling() -> Iterator[None]:
    """Reports a lack of disk space or descriptors as overload, which passes."""
    try:
        yield
    except OSError as error:
        # `tempfile` takes a full folder for an unusable one.
        if error.errno in _SHORTAGES or "No usable temporary directory" in str(error):
            message = "the temporary folder has no room for this file; try again later"
            raise AudioError(message, "overloaded") from None
        raise


@contextlib.contextmanager
def spooled(parts: Iterable[bytes], stated_size: int) -> Iterator[IO[bytes]]:
    """A file that holds them all, for a format whose index is at its end. It blocks."""
    _check_size(stated_size)
    with spooling(), contextlib.ExitStack() as reservations, tempfile.TemporaryFile() as spool:
        reserved = 0
        for data in parts:
            if spool.tell() + len(data) > reserved << 20:
                _check_size(spool.tell() + len(data))
                if not _counter.add(_TAKEN, 1, MAX_TOTAL_SPOOL_MIB):
                    raise AudioError(
                        "other files whose index is at their end have taken all the room; "
                        "try again shortly",
                        "overloaded",
                    )
                reservations.callback(_counter.add, _TAKEN, -1)
                reserved += 1
            spool.write(data)
        spool.seek(0)
        yield spool


def _check_size(size: int) -> None:
    if size > MAX_SPOOL_MIB << 20:
        raise AudioError(
            f"there is no room for more than {MAX_SPOOL_MIB} MiB of a file whose "
            "index is at its end; send its audio alone, or as another format",
            "too_large",
        )
