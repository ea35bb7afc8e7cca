"""Takes plain audio frames straight from a WebSocket's bytes to the stream.

Live audio comes in frames of 20 ms, and each would else pass the parser, uvicorn, Starlette and a
task. All other frames still go that way, and so does any audio that might overtake one of them.
"""

from websockets.frames import apply_mask  # type: ignore[attr-defined]

from tritone_gateway.listeners.connection import AudioTaker

# RFC 6455, section 5.2.
_FINAL, _CONTROL, _MASKED, _MASK_BYTES = 0x80, 0x08, 0x80, 4
_LENGTH_BYTES = {126: 2, 127: 8}
_PLAIN_AUDIO = b"\x82\xfe"  # a whole, masked binary message whose length takes two bytes
_PLAIN_HEAD_BYTES = 8
_SMALLEST = 126  # a flood of smaller ones must meet the limit on frames

# The seconds between beats, from so many connections on. Below, each frame is read when it comes.
_BEATS = ((400, 0.24), (32, 0.08), (16, 0.04))


class AudioShortcut:
    """Follows the frames' boundaries. Judging what is valid remains the parser's job."""

    def __init__(self) -> None:
        self.taker: AudioTaker | None = None  # set while the application waits for a message
        self.unreceived = 0  # messages that the parser was given and the application was not yet
        self.scraps = 0  # control frames and tiny fragments, which no limit on messages would see
        self._patience = 0.0  # of the stream, if it took the last bytes
        self._head = b""  # of a frame, if it is not whole yet
        self._owed = 0  # bytes of the frame that is on its way to the parser
        self._in_fragments = False

    def sift(self, data: bytes) -> bytes:
        """Return what is left for the parser."""
        self._patience = 0
        if self._head:
            data, self._head = self._head + data, b""
        first = self._take_audio(data) if not self._owed else 0
        stop = first + self._owed
        while stop < len(data):
            if (size := self._pass_frame(data, stop)) is None:
                self._head, self._owed = data[stop:], 0
                return data[first:stop]
            stop += size
        self._owed = stop - len(data)
        return data[first:]

    def rest(self, now: float, connections: int) -> float:
        """For how long not to read, after `sift` has left nothing.

        A busy gateway reads its sockets on a common beat. It then wakes less often, and their
        requests reach a node together.
        """
        beat = next((seconds for least, seconds in _BEATS if connections >= least), 0)
        return beat and max(min(beat - now % beat, self._patience), 0)

    def _take_audio(self, data: bytes) -> int:
        """Give the taker the frames at the front, as one. Return their size."""
        if not self.taker or self.unreceived or self._in_fragments:
            return 0
        first, audio = 0, []
        while data.startswith(_PLAIN_AUDIO, first):
            body = first + _PLAIN_HEAD_BYTES
            stop = body + int.from_bytes(data[first + 2 : first + 4])
            if not body + _SMALLEST <= stop <= len(data):
                break
            audio.append(apply_mask(data[body:stop], data[body - _MASK_BYTES : body]))
            first = stop
        patience = self.taker(b"".join(audio)) if audio else None
        self._patience = patience or 0
        return 0 if patience is None else first

    def _pass_frame(self, data: bytes, first: int) -> int | None:
        """Note the frame that begins there and return its size, or None until its head says."""
        if len(data) < first + 2:
            return None
        kind, length = data[first], data[first + 1] & ~_MASKED
        head = 2 + _LENGTH_BYTES.get(length, 0)
        if len(data) < first + head:
            return None
        if head > 2:
            length = int.from_bytes(data[first + 2 : first + head])
        self.scraps += bool(kind & _CONTROL or (not kind & _FINAL and length < _SMALLEST))
        if not kind & _CONTROL:
            self._in_fragments = not kind & _FINAL
            self.unreceived += not self._in_fragments
        return head + (_MASK_BYTES if data[first + 1] & _MASKED else 0) + length
