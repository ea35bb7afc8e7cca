"""Runs FFmpeg, which pulls its input and blocks, on a thread between two pipes."""

import asyncio
import concurrent.futures
import contextlib
import io
import threading

from tritone_common.audio.containers import ContainerReader, Source, Unreadable
from tritone_common.audio.conversion import Converter
from tritone_common.audio.flac import FlacReader
from tritone_common.audio.pipe import End, Flush, Mark, Pipe
from tritone_common.audio.sniffing import Container
from tritone_common.audio.spool import spooled
from tritone_common.protocol.audio_format import Samples

_READ_BYTES = 2**16
_HANDOVER_BYTES = 2**17


class ContainerWorker:
    """The pipes belong to the event loop: the thread reaches them through `_exchange` alone."""

    def __init__(
        self,
        container: Container,
        converter: Converter,
        encoded: Pipe,
        decoded: Pipe,
        whole_file: bool,
        is_live: bool,
    ) -> None:
        self._container = container
        self._converter = converter
        self._encoded = encoded
        self._decoded = decoded
        self._whole_file, self._is_live = whole_file, is_live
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
        may_stop = not (self._whole_file or self._container.needs_seeking)
        was_heard = self._input_ended and self._converter.samples_given > 0
        return may_stop and was_heard and isinstance(error, Unreadable)

    def _decode(self) -> None:
        with contextlib.ExitStack() as stack:
            reader = self._reader(stack)
            for block in reader.blocks():
                self._emit(self._converter.convert(block))
                if self._output_bytes >= _HANDOVER_BYTES:
                    self._exchange(wants_input=False)
                if self._abandoned:
                    return
            if isinstance(reader, ContainerReader):
                reader.finish(self._whole_file)
        self._emit(self._converter.finish(whole_file=True))

    def _reader(self, stack: contextlib.ExitStack) -> ContainerReader | FlacReader:
        if self._is_live and self._container.demuxer == "flac":
            return FlacReader(self)
        source: Source = self
        if self._container.needs_seeking:
            parts = iter(lambda: self.read(_READ_BYTES), b"")
            source = stack.enter_context(spooled(parts, self._container.stated.size))
        reader = ContainerReader(source, self._container)
        stack.callback(reader.close)
        self._converter.check_length(reader.stated_duration or 0)
        return reader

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
