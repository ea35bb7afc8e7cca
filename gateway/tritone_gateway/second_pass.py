"""Has the final model read each segment that the first pass found."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tritone_client._audio import SAMPLE_RATE, Samples
from tritone_client._events import Final, TritoneError
from tritone_gateway.cluster import Cluster

_OPTIONS = ("language", "hotwords", "beam_size", "itn", "tokens")
_MOST_ATTEMPTS = 4


@dataclass(frozen=True)
class Draft:
    """A first-pass final, whose text must not reach the caller, and the audio to read again."""

    final: Final
    first_sample: int
    samples: Samples


async def reread(
    draft: Draft, cluster: Cluster, options: Mapping[str, object], live: bool
) -> Final:
    asked = {name: options[name] for name in _OPTIONS if name in options} | {"vad": False}
    failures = 0
    async for node in cluster.attempts(needs_slot=False):
        try:
            return merge(draft, await node.recognize(draft.samples, asked, live))
        except TritoneError as error:
            failures += 1
            if not error.retryable or failures == _MOST_ATTEMPTS:
                raise TritoneError(error.code, f"the second pass failed: {error.message}") from None
    raise AssertionError("attempts end by raising")


def merge(draft: Draft, readings: list[Final]) -> Final:
    """The second pass's words, at the segment's place in the stream."""
    offset = draft.first_sample / SAMPLE_RATE

    def shift(seconds: float | None) -> float | None:
        return None if seconds is None else round(seconds + offset, 3)

    words = [word for reading in readings for word in reading.words]
    tokens = [token for reading in readings for token in reading.tokens or ()]
    return replace(
        draft.final,
        text=" ".join(reading.text for reading in readings if reading.text),
        language=readings[0].language if readings else None,
        tags=readings[0].tags if readings else None,
        words=tuple(replace(word, start=shift(word.start), end=shift(word.end)) for word in words),
        tokens=None
        if draft.final.tokens is None
        else tuple(replace(token, start=shift(token.start)) for token in tokens),
    )
