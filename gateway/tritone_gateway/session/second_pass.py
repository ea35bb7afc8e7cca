"""Has the final model read each segment that the first pass found."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tritone_common.audio import Samples
from tritone_common.errors import TritoneError
from tritone_common.events import Final
from tritone_gateway.cluster.node import is_node_fault
from tritone_gateway.cluster.routing import Cluster

_OPTIONS = ("language", "hotwords", "beam_size", "itn", "tokens", "vad")
_MOST_ATTEMPTS = 4


@dataclass(frozen=True)
class FirstPassFinal:
    """A first-pass final, whose text must not reach the caller, and the audio to read again."""

    final: Final
    first_sample: int
    samples: Samples


class SecondPass:
    def __init__(self, cluster: Cluster, options: Mapping[str, object]) -> None:
        self._cluster = cluster
        self._options = {name: options[name] for name in _OPTIONS if name in options}
        self._languages: dict[int, str | None] = {}  # what each channel last spoke

    async def reread(self, draft: FirstPassFinal, live: bool) -> Final:
        channel = draft.final.channel
        # The resume point puts the words on the stream's clock, and helps a short segment
        # to the language of those before it.
        place = {
            "sample": draft.first_sample,
            "segment": 0,
            "language": self._languages.get(channel),
        }
        options = {**self._options, "one_segment": True, "resume": place}
        final = _merge(draft.final, await self._recognize(draft.samples, options, live))
        if final.text:
            self._languages[channel] = final.language
        return final

    async def _recognize(
        self, samples: Samples, options: Mapping[str, object], live: bool
    ) -> list[Final]:
        failures = 0
        async for node in self._cluster.attempts(second_pass=True):
            try:
                return await node.recognize(samples, options, live)
            except TritoneError as error:
                failures += 1
                if not is_node_fault(error) or failures == _MOST_ATTEMPTS:
                    cause = "no node could run it" if error.retryable else error.message
                    raise TritoneError(error.code, f"the second pass failed: {cause}") from None
        raise AssertionError("attempts end by raising")


def _merge(draft: Final, readings: list[Final]) -> Final:
    """Of the draft only its place is kept, so finals are the same with no first pass at all."""
    if not readings:
        return replace(draft, text="", words=(), language=None, tags=None, tokens=None)
    words = tuple(word for reading in readings for word in reading.words)
    starts = [word.start for word in words if word.start is not None]
    ends = [word.end for word in words if word.end is not None]
    tokens = tuple(token for reading in readings for token in reading.tokens or ())
    return replace(
        readings[0],
        channel=draft.channel,
        segment=draft.segment,
        reason=draft.reason,
        text=" ".join(reading.text for reading in readings if reading.text),
        start=min(starts, default=readings[0].start),
        end=max(ends, default=readings[-1].end),
        words=words,
        tokens=None if readings[0].tokens is None else tokens,
    )
