"""The API keys: whose each is, and how many streams it may have open."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tritone_common.process.lines import lines_of
from tritone_common.process.shared_counter import SharedCounter
from tritone_common.protocol.errors import TritoneError
from tritone_gateway import logs
from tritone_gateway.settings import Settings, StartError

UNNAMED = "default"  # the name of the keys of `--api-key`
MAX_KEYS = 10_000

_LINE = re.compile(r"(\w[\w.@-]{0,63})\s+([!-~]{1,256})(?:\s+([0-9]{1,9}))?(?:\s+#.*)?")


@dataclass(frozen=True)
class Key:
    name: str
    secret: str = field(repr=False)
    max_streams: int | None = None


class Keys:
    """Keys of the same name are one tenant's, and share a limit."""

    def __init__(
        self,
        settings: Settings,
        counter: SharedCounter | None = None,
        known: Sequence[Key] | None = None,
    ) -> None:
        """`known` are another worker's, whose file may have been changed since it was read."""
        self._unnamed = [Key(UNNAMED, secret) for secret in settings.api_keys]
        self._file = settings.api_keys_file
        self._counter = counter or SharedCounter()
        self._take_over(self._read() if known is None else known)

    def reload(self) -> None:
        """A file with a mistake changes nothing. Streams that are open go on either way."""
        try:
            self._take_over(self._read())
        except StartError as error:
            logs.warning("keys not reloaded", reason=str(error))
        else:
            logs.info("keys reloaded", keys=len(self.known))

    def name_of(self, offered: Iterable[str]) -> str | None:
        return next(filter(None, (self._names.get(digest(each)) for each in offered)), None)

    def check_room(self, name: str | None) -> None:
        if (
            name
            and name in self._limits
            and self._counter.total(f"key {name}") >= self._limits[name]
        ):
            raise self._full(name)

    def take(self, name: str | None) -> None:
        """Count a stream, or a caller that has yet to open one, against the key. Or raise."""
        if name and not self._counter.add(f"key {name}", 1, self._limits.get(name)):
            raise self._full(name)

    def give_back(self, name: str | None) -> None:
        if name:
            self._counter.add(f"key {name}", -1)

    def _full(self, name: str) -> TritoneError:
        message = f"the key {name} is at its limit of {self._limits[name]} streams"
        return TritoneError("overloaded", f"{message}; try again when one has ended")

    def _read(self) -> list[Key]:
        return [*(read_keys(self._file) if self._file else ()), *self._unnamed]

    def _take_over(self, keys: Sequence[Key]) -> None:
        self.known = keys
        self._names = {digest(key.secret): key.name for key in reversed(keys)}  # the first counts
        self._limits = {k.name: k.max_streams for k in self.known if k.max_streams is not None}


def read_keys(path: Path) -> list[Key]:
    """Each line is `NAME KEY`, or `NAME KEY MAX_STREAMS`. No message quotes one."""
    try:
        keys: dict[str, Key] = {}
        limits: dict[str, int] = {}
        for number, line in lines_of(path.read_bytes()):
            if line.startswith("#"):
                continue
            if not (match := _LINE.fullmatch(line)):
                raise ValueError(f"line {number} must be NAME KEY, or NAME KEY MAX_STREAMS")
            name, secret, limit = match[1], match[2], int(match[3]) if match[3] else None
            if secret[0] in "#\"'":
                raise ValueError(f"line {number}: a key must not begin with # or a quotation mark")
            if secret in keys:
                raise ValueError(f"line {number} repeats the key of {keys[secret].name}")
            if limit is not None and limits.setdefault(name, limit) != limit:
                raise ValueError(f"line {number} gives {name} a second, different limit")
            if len(keys) == MAX_KEYS:
                raise ValueError(f"it may hold at most {MAX_KEYS} keys")
            keys[secret] = Key(name, secret, limit)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StartError(f"--api-keys-file {path}: {cause}") from None
    return list(keys.values())


def digest(secret: str) -> bytes:
    """Keys are compared by this, so the time that takes tells nothing about them."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).digest()
