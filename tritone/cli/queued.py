"""`tritone transcribe --submit` and `--collect`: files as jobs in a gateway's queue."""

import contextlib
import hashlib
import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from tritone.cli.captions import warn_of_unsupported
from tritone.cli.sources import Source
from tritone_client import Jobs, Ready, TritoneError

MOST_AHEAD = 1_000  # files that `collect` has submitted and not yet written


@dataclass
class QueuedBatch:
    """It keeps no state: a job's tag says which file and options it is of, so a rerun finds it."""

    queue: Jobs
    options: dict[str, Any]
    formats: list[str]
    folder: Path
    audio_folder: Path | None
    has_failures: bool = False
    _ids: dict[str | None, str] = field(default_factory=dict)  # by tag
    _has_warned: bool = False

    def submit(self, sources: Sequence[Source]) -> None:
        self._find_earlier()
        for source in sources:
            with self._reporting(source):
                click.echo(f"{self._id_of(source)}\t{click.format_filename(source.path)}")

    def collect(self, sources: Sequence[Source]) -> None:
        """It submits those that the server lacks, and deletes each job once it is written."""
        self._find_earlier()
        ahead = deque[tuple[Source, str]]()
        for source in sources:
            with self._reporting(source):
                while len(ahead) >= MOST_AHEAD or not (id := self._id_if_room(source, bool(ahead))):
                    self._write(*ahead.popleft())
                ahead.append((source, id))
        while ahead:
            self._write(*ahead.popleft())

    def _find_earlier(self) -> None:
        try:
            self._ids = {each.tag: each.id for each in self.queue.list()}
        except TritoneError as error:
            raise click.ClickException(error.message) from None

    def _id_of(self, source: Source) -> str:
        path, status = source.path.resolve(), source.path.stat()
        options: dict[str, Any] = self.options | {"redacted_audio": bool(self.audio_folder)}
        identity = json.dumps([str(path), status.st_size, status.st_mtime_ns, options])
        tag = f"transcribe-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
        if tag not in self._ids:
            self._ids[tag] = self.queue.submit(
                source.path, tag=tag, idempotency_key=tag, **options
            ).id
        return self._ids[tag]

    def _id_if_room(self, source: Source, can_make_room: bool) -> str | None:
        try:
            return self._id_of(source)
        except TritoneError as error:
            if error.code == "overloaded" and can_make_room:
                return None
            raise

    def _write(self, source: Source, id: str) -> None:
        with self._reporting(source):
            try:
                transcript = self.queue.collect(id)
            except TritoneError as error:
                if error.code == "not_found" or not self.queue.get(id).error:
                    raise
                self.queue.delete(id)  # so that a rerun tries it again
                raise TritoneError("internal", error.message) from None
            if not self._has_warned:
                self._has_warned = True
                warn_of_unsupported(Ready(id, unsupported=transcript.unsupported))
            if self.audio_folder:
                (target := source.audio_in(self.audio_folder)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                self.queue.save_redacted_audio(id, target)
                click.echo(f"Wrote {click.format_filename(target)}", err=True)
            source.finals, source.duration = list(transcript.finals), transcript.duration
            source.write(self.formats, self.folder)
            source.finals.clear()
            self.queue.delete(id)

    @contextlib.contextmanager
    def _reporting(self, source: Source) -> Iterator[None]:
        """A failure that every file would meet is raised."""
        try:
            yield
            return
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = error.strerror
        except TritoneError as error:
            if error.retryable or error.code in ("unavailable", "unauthenticated"):
                raise click.ClickException(f"{error.message}; a rerun goes on from here") from None
            cause = error.message
        self.has_failures = True
        click.echo(f"Error: {click.format_filename(source.path)}: {cause}", err=True)
