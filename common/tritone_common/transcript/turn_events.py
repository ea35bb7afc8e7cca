"""Keeps the promises of the events about turns, whatever replays and second passes do to them."""

from collections.abc import Iterator
from typing import TypeVar

from tritone_common.protocol.events import (
    EagerFinal,
    Final,
    Partial,
    Resumed,
    SpeechStarted,
    SpeechStopped,
)

_Event = TypeVar("_Event")


class TurnEvents:
    """Each channel's starts and stops alternate, and an eager final holds or is taken back."""

    def __init__(self) -> None:
        self._last_change: dict[int, SpeechStarted | SpeechStopped] = {}
        self._eager: dict[int, EagerFinal] = {}

    def told_until(self, channel: int) -> float:
        """The time of its last start or stop."""
        last = self._last_change.get(channel)
        return last.time if last else 0

    def check(self, event: _Event) -> Iterator[_Event | Resumed]:
        """What to say in place of the event."""
        match event:
            case SpeechStarted() | SpeechStopped():
                last = self._last_change.get(event.channel, SpeechStopped(event.channel, 0))
                if type(event) is type(last) or event.time < last.time:
                    return
                self._last_change[event.channel] = event
            case Partial() if event.channel in self._eager:
                return
            case Resumed():
                yield from self._take_back(event.channel)
                return
            case EagerFinal():
                yield from self._take_back(event.channel)
                if not event.text:
                    return
                self._eager[event.channel] = event
            case Final() if eager := self._eager.get(event.channel):
                if event.text != eager.text:
                    yield from self._take_back(event.channel)
                self._eager.pop(event.channel, None)
        yield event

    def _take_back(self, channel: int) -> Iterator[Resumed]:
        if eager := self._eager.pop(channel, None):
            yield Resumed(channel, eager.segment)
