"""Takes in recordings over HTTP. They wait on disk, so their size costs no memory."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from tritone_common.audio.spool import spooling
from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway.dialects.interface import Fields

MAX_UPLOAD_BYTES = 4 << 30
MAX_WAITING_BYTES = 16 << 30  # of all uploads together
MAX_FIELDS = 1_024
MAX_FIELD_BYTES = 4 << 20  # a known speaker's clip is a field
MAX_TEXT_BYTES = 20 << 20  # of all fields together, which wait in memory

_READ_BYTES = 1 << 18
_SPARE_BYTES = 1 << 20
_WAITING = "bytes of uploads"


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
        with self._counted(request) as body:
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
    async def body(self, request: Request) -> AsyncIterator[UploadFile]:
        with self._counted(request) as body, SpooledTemporaryFile(_READ_BYTES) as spool:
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
    def _counted(self, request: Request) -> Iterator[AsyncGenerator[bytes, None]]:
        """The body, whose bytes count against the limits until the block ends."""
        size = reserved = 0

        async def body() -> AsyncGenerator[bytes, None]:
            nonlocal size, reserved
            async for data in request.stream():
                size += len(data)
                _check_size(size)
                if size > reserved:
                    reserved += self._reserve(size - reserved)
                yield data

        _check_size(int(request.headers.get("content-length", 0)))
        try:
            with spooling():
                yield body()
        finally:
            self._counter.add(_WAITING, -reserved)


def file_name_of(request: Request) -> str:
    """That of a file which is the body itself."""
    _, parameters = parse_options_header(request.headers.get("content-disposition"))
    return parameters.get(b"filename", b"").decode("latin-1")


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise TritoneError("too_large", f"an upload may hold at most {MAX_UPLOAD_BYTES >> 30} GiB")


def _no_room() -> TritoneError:
    return TritoneError("overloaded", "there is no room for another upload; try again later")
