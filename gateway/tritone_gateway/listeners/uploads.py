"""Takes in recordings over HTTP. They wait on disk, so their size costs no memory."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

import msgspec
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from tritone_common.audio.spool import spooling
from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway.dialects.interface import Fields
from tritone_gateway.recordings import check_size

MAX_WAITING_BYTES = 16 << 30  # of all uploads together
MAX_FIELDS = 1_024
MAX_FIELD_BYTES = 4 << 20  # a known speaker's clip is a field
MAX_TEXT_BYTES = 20 << 20  # of all fields together, which wait in memory
MAX_JSON_BYTES = 16 << 10

_READ_BYTES = 1 << 18
_SPARE_BYTES = 1 << 20
_WAITING = "bytes of uploads"


class _Source(msgspec.Struct, forbid_unknown_fields=True):
    url: str


class _FormParser(MultiPartParser):
    _text_bytes = 0

    def on_part_end(self) -> None:
        super().on_part_end()
        if isinstance(text := self.items[-1][1], str):
            self._text_bytes += len(text)
        if self._text_bytes > MAX_TEXT_BYTES:
            raise MultiPartException(f"its fields hold more than {MAX_TEXT_BYTES >> 20} MiB")


class Uploads:
    def __init__(self, counter: SharedCounter) -> None:
        self._counter = counter

    @contextlib.asynccontextmanager
    async def form(self, request: Request) -> AsyncIterator[tuple[Fields, UploadFile]]:
        """The text fields of a multipart form, and its `file`, which may come before them."""
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise invalid_argument("the body must be multipart/form-data, with the audio in `file`")
        with self.counted(request) as body:
            limits = {"max_files": 1, "max_fields": MAX_FIELDS, "max_part_size": MAX_FIELD_BYTES}
            try:
                form = await _FormParser(request.headers, body, **limits).parse()
            except (MultiPartException, ValueError) as error:
                raise invalid_argument(f"the form cannot be read: {error}") from None
            try:
                if not isinstance(file := form.get("file"), UploadFile):
                    raise invalid_argument("the form has no file named `file`")
                texts = [(name, text) for name, text in form.multi_items() if isinstance(text, str)]
                yield Fields(texts), file
            finally:
                await form.close()

    @contextlib.asynccontextmanager
    async def body(
        self, request: Request, fetched: AsyncIterable[bytes] | None = None
    ) -> AsyncIterator[UploadFile]:
        with self.counted(request, fetched) as body, SpooledTemporaryFile(_READ_BYTES) as spool:
            file = UploadFile(cast(BinaryIO, spool))
            async for data in body:
                await file.write(data)
            yield file

    def _reserve(self, least: int) -> int:
        for size in (least + _SPARE_BYTES, least):  # so that the counter is seldom asked
            if self._counter.add(_WAITING, size, MAX_WAITING_BYTES):
                return size
        raise _no_room()

    @contextlib.contextmanager
    def counted(
        self, request: Request, fetched: AsyncIterable[bytes] | None = None
    ) -> Iterator[AsyncGenerator[bytes, None]]:
        """The body, or what was `fetched` for it. It counts against the limits within the block."""
        size = reserved = 0

        async def body() -> AsyncGenerator[bytes, None]:
            nonlocal size, reserved
            async for data in fetched or request.stream():
                size += len(data)
                check_size(size)
                if size > reserved:
                    reserved += self._reserve(size - reserved)
                yield data

        check_size(int(request.headers.get("content-length", 0)))
        try:
            with spooling():
                yield body()
        finally:
            self._counter.add(_WAITING, -reserved)


def file_name_of(request: Request) -> str:
    """That of a file which is the body itself."""
    _, parameters = parse_options_header(request.headers.get("content-disposition"))
    return parameters.get(b"filename", b"").decode("latin-1")


async def audio_url(request: Request) -> str | None:
    """The address in a JSON body, which stands for the audio. None if the body is no JSON."""
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        return None
    body = bytearray()
    async for data in request.stream():
        if len(body := body + data) > MAX_JSON_BYTES:
            break
    try:
        return msgspec.json.decode(body, type=_Source).url
    except (msgspec.MsgspecError, ValueError, RecursionError):
        raise invalid_argument('a JSON body must be {"url": "https://..."} and no more') from None


def _no_room() -> TritoneError:
    return TritoneError("overloaded", "there is no room for another upload; try again later")
