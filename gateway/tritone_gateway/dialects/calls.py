"""What the native protocol and those of telephony share: Tritone's own options and events."""

import contextlib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Partial, Ready, to_wire
from tritone_common.protocol.node_protocol import NodeEvent, for_clients
from tritone_common.protocol.options import Scope, names, take_audio_format
from tritone_common.protocol.replacements import split_replacement
from tritone_common.session.interface import Progress, Start
from tritone_gateway.dialects.interface import Callback, Fields, Post, Report
from tritone_gateway.dialects.limits import MAX_TAG_CHARACTERS
from tritone_gateway.dialects.settings import live, unknown_names

OPTIONS = (*names(Scope.STREAM), "tag", "callback")

_LISTS = ("redact", "hotwords", "replace")
_TEXTS = ("model", "language", "prompt", "tag", "callback")
_KEYS = tuple("0123456789*#ABCDabcdw")


class Call:
    """One stream with native options, and the events that its caller and its callback get."""

    def __init__(self, is_one_way: bool = False) -> None:
        """A caller that `is_one_way` cannot take text back, so it must have a callback."""
        self._is_one_way = is_one_way
        self._ignored: list[str] = []
        self._tag: str | None = None
        self._posts = self._posts_partials = self._shows_keys = False

    def read(self, given: Mapping[str, Any], known: Collection[str] = OPTIONS) -> dict[str, Any]:
        """The options among values that may be text. `ready` names the others as unsupported."""
        as_text = Fields((name, str(value)) for name, value in given.items())
        self._ignored += unknown_names(as_text, known)
        return {name: _typed(name, given[name]) for name in known if given.get(name, "") != ""}

    def open(self, options: dict[str, Any]) -> Iterator[Callback | Start]:
        tag, url = check_tag(options.pop("tag", None)), options.pop("callback", None)
        if not (url is None or isinstance(url, str)):
            raise invalid_argument("callback must be an http:// or https:// address")
        if url is not None or self._is_one_way:
            yield Callback(url, tag)  # first, so that it hears of a mistake in the other options
            self._posts = True
        self._tag, self._posts_partials = tag, options.get("partials") is not None
        if self._is_one_way and not self._posts_partials:
            options["partials"] = False
        start = live(take_audio_format(options), options, partials_overtake=True, tag=tag)
        is_file = start.options.recording and start.audio.encoding == "auto"
        # The client sends no bytes when it has no audio to compress.
        yield replace(start, whole_file=is_file, may_be_empty=is_file)

    def report(self, event: Report) -> Iterator[Post | str]:
        """The text is for a caller that can take it."""
        if isinstance(event, Progress):
            return
        if isinstance(event, Ready):
            self._shows_keys = not event.settings.get("redact")
            unsupported = tuple(dict.fromkeys([*event.unsupported, *self._ignored]))
            settings = {**event.settings, "tag": self._tag} if self._tag else event.settings
            event = replace(event, settings=settings, unsupported=unsupported)
        message = for_clients(event) if isinstance(event, NodeEvent) else to_wire(event)
        is_partial = isinstance(event, Partial)
        if self._posts and (self._posts_partials or not is_partial):
            yield Post(message, is_partial)
        if not self._is_one_way:
            yield json.dumps(message)

    def press(self, digit: object, channel: int, seconds: float) -> Iterator[Post]:
        """A stream that masks anything tells of no key: one digit says nothing of its number."""
        if self._shows_keys and digit in _KEYS:
            time = round(seconds, 3)
            yield Post({"type": "dtmf", "channel": channel, "digit": digit, "time": time})


def check_tag(tag: object) -> str | None:
    if tag is None or (isinstance(tag, str) and len(tag) <= MAX_TAG_CHARACTERS):
        return tag
    raise invalid_argument(f"tag must be text of at most {MAX_TAG_CHARACTERS} characters")


def _typed(name: str, value: object) -> object:
    """What it cannot convert is left for the options to refuse."""
    if not isinstance(value, str) or name in _TEXTS:
        return value
    if name not in _LISTS:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value.lower())
    elif not value.startswith(("[", "{")):
        items = list(filter(None, map(str.strip, value.split(","))))
        return list(map(split_replacement, items)) if name == "replace" else items
    return value
