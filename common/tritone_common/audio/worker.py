"""Runs FFmpeg, which pulls its input and blocks, on a thread between two pipes."""

import asyncio
import concurrent.futures
import contextlib
import io
import tempfile
import threading
from collections.abc import Iterator

from tritone_common.audio.containers import ContainerReader, Source, Unreadable
from tritone_common.audio.conversion import Converter
from tritone_common.audio.format import AudioError, Samples
from tritone_common.audio.pipe import End, Flush, Mark, Pipe
from tritone_common.audio.sniffing import Container

MAX_SPOOL_MIB = 2048  # for one file that cannot be decoded until all of it is here
MAX_TOTAL_SPOOL_MIB = 8192

_READ_BYTES = 2**16
_HANDOVER_BYTES = 2**17

_spool_mebibytes = threading.Semaphore(MAX_TOTAL_SPOOL_MIB)


class ContainerWorker:
    """The pipes belong to the event loop: the thread reaches them through `_exchange` alone."""

    def __init__(
        self,
        container: Container,
        converter: Converter,
        encoded: Pipe,
        decoded: Pipe,
        whole_file: bool,
    ) -> None:
        self._container = container
        self._converter = converter
        self._encoded = encoded
        self._decoded = decoded
        self._whole_file = whole_file
        self._loop = asyncio.get_running_loop()
        self._unread = io.BytesIO()
        self._output: list[bytes | Mark] = []
        self._output_bytes = 0
        self._abandoned = False
        self._input_ended = False
        threading.Thread(target=self._run, name="audio decoder", daemon=True).start()

    def abandon(self) -> None:
        self._abandoned = True

    def read(self, size: int) -> bytes:
        """FFmpeg's input. It asks only when it has decoded all that it can."""
        while not (data := self._unread.read(size)):
            item = self._exchange(wants_input=True)
            if isinstance(item, End):
                self._input_ended = True
                break
            if isinstance(item, Flush):
                self._emit(self._converter.flush())
                self._output.append(item)
            else:
                self._unread = io.BytesIO(item)
        return data

    def _run(self) -> None:
        try:
            self._decode()
            end = End()
        except Exception as error:
            self._emit(self._converter.flush())
            end = End(None if self._merely_stopped(error) else error)
        self._output.append(end)
        self._exchange(wants_input=False)

    def _merely_stopped(self, error: Exception) -> bool:
        """A live stream may stop in the middle of a packet."""
        is_live = not (self._whole_file or self._container.needs_seeking)
        was_heard = self._input_ended and self._converter.samples_given > 0
        return is_live and was_heard and isinstance(error, Unreadable)

    def _decode(self) -> None:
        with (
            self._source() as source,
            contextlib.closing(ContainerReader(source, self._container.demuxer)) as reader,
        ):
            for block in reader.blocks():
                self._emit(self._converter.convert(block))
                if self._output_bytes >= _HANDOVER_BYTES:
                    self._exchange(wants_input=False)
                if self._abandoned:
                    return
            reader.finish(self._whole_file)
        self._emit(self._converter.finish(whole_file=True))

    @contextlib.contextmanager
    def _source(self) -> Iterator[Source]:
        if not self._container.needs_seeking:
            yield self
            return
        with contextlib.ExitStack() as reservations, tempfile.TemporaryFile() as spool:
            reserved = 0
            while data := self.read(_READ_BYTES):
                if spool.tell() + len(data) > reserved << 20:
                    if reserved == MAX_SPOOL_MIB:
                        raise AudioError(
                            f"there is no room for more than {reserved} MiB of a file whose "
                            "index is at its end; send its audio alone, or as another format",
                            "too_large",
                        )
                    if not _spool_mebibytes.acquire(blocking=False):
                        raise AudioError(
                            "other files whose index is at their end have taken all the room; "
                            "try again shortly",
                            "overloaded",
                        )
                    reservations.callback(_spool_mebibytes.release)
                    reserved += 1
                spool.write(data)
            spool.seek(0)
            yield spool

    def _emit(self, samples: Samples) -> None:
        self._output.append(samples.tobytes())
        self._output_bytes += samples.nbytes

    def _exchange(self, wants_input: bool) -> bytes | Mark:
        output, self._output, self._output_bytes = self._output, [], 0
        if not self._abandoned:
            turn = self._take_turn(output, wants_input)
            try:
                return asyncio.run_coroutine_threadsafe(turn, self._loop).result()
            except RuntimeError:  # the loop has closed
                turn.close()
            except concurrent.futures.CancelledError:
                pass
            self._abandoned = True
        return End()

    async def _take_turn(self, output: list[bytes | Mark], wants_input: bool) -> bytes | Mark:
        for item in output:
            self._decoded.put(item)
            if isinstance(item, End):
                self._encoded.close()
                return item
        await self._decoded.wait_for_room()
        if not wants_input:
            return b""
        await self._encoded.wait_for(1)
        return self._encoded.get_mark() or self._encoded.get(_READ_BYTES)
