"""Gives a channel's finals their speakers, by numbers that hold for the whole stream."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated

import msgspec
import numpy as np

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.node_protocol import NodeFinal, Window
from tritone_common.protocol.options import MAX_SPEAKERS, Options
from tritone_common.transcript.speakers.clustering import diarize
from tritone_common.transcript.speakers.turns import split_by_speaker, switch_costs
from tritone_common.transcript.speakers.voices import SECONDS, Indexes, Voices, sums, voices_of

_RECENT_WINDOWS = 48
_LONGEST_MEMORY_SECONDS = 600  # of one speaker
_LEAST_TO_PART = 0.8  # seconds of new speech, for a third speaker who passed for another so far

_Cost = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Labeller:
    """It remembers the recent windows one by one, and each speaker's older ones as their sum.

    New speech is clustered afresh together with all that, so two similar voices that passed for one
    at first come apart later. The labels that were given stay as they are.
    """

    def __init__(self, options: Options, known: Sequence[Sequence[Window]] = ()) -> None:
        """The `known` speakers, each given by a sample of their voice, get the first numbers."""
        self._least, self._is_recording = options.min_speakers or 1, options.recording
        self._most = max(options.max_speakers or MAX_SPEAKERS, len(known))
        self._voices = [voices_of(windows).sum(axis=0) for windows in known]
        self._labels = list(range(len(known)))
        self._costs = [0.0] * len(known)

    def label(self, finals: Sequence[NodeFinal]) -> list[list[NodeFinal]]:
        """Each final's parts, one for each turn in it. The more at once, the better the labels."""
        windows = [window for final in finals for window in final.windows or ()]
        if not windows:
            return [[final] for final in finals]
        new = voices_of(windows)
        if any(len(each) != new.shape[1] for each in self._voices):
            raise invalid_argument("resume holds the voices of another speaker model")
        voices = np.vstack([*self._voices, new])
        costs = self._costs + [cost for each in finals for cost in switch_costs(each)]
        clusters = diarize(
            voices, np.array(costs, np.float32), self._least, self._most, self._is_recording
        )
        labels = list(self._named(clusters, voices[:, SECONDS].tolist()))
        # Where two voices have come apart, the newcomer's earlier speech is remembered as theirs.
        new_clusters = zip(clusters[len(self._labels) :], labels, strict=True)
        newcomers = {cluster: label for cluster, label in new_clusters if label not in self._labels}
        earlier = map(newcomers.get, clusters, self._labels)
        self._remember(voices, np.array([*earlier, *labels], np.intp), costs)
        given = iter(labels)
        return [split_by_speaker(f, list(islice(given, len(f.windows or ())))) for f in finals]

    def save(self) -> bytes:
        rows = [each.astype(np.float16).tobytes() for each in self._voices]
        return msgspec.msgpack.encode(list(zip(self._labels, rows, self._costs, strict=True)))

    def restore(self, saved: bytes) -> None:
        """Raises ValueError for what `save` did not give."""
        rows = msgspec.msgpack.decode(saved, type=list[tuple[int, bytes, _Cost]])
        self._labels = [label for label, _, _ in rows]
        self._voices = [np.frombuffer(row, np.float16).astype(np.float32) for _, row, _ in rows]
        self._costs = [cost for _, _, cost in rows]
        if len(rows) > MAX_SPEAKERS + _RECENT_WINDOWS or not all(
            0 <= label < self._most and len(row) > 2 and np.isfinite(row).all() and row[SECONDS] > 0
            for label, row in zip(self._labels, self._voices, strict=True)
        ):
            raise ValueError("these are no voices")

    def _named(self, clusters: Indexes, seconds: Sequence[float]) -> Iterator[int]:
        """The new rows' labels. A cluster takes the one that most of its older speech was given."""
        shared = Counter[tuple[int, int]]()
        for cluster, label, length in zip(clusters, self._labels, seconds, strict=False):
            shared[cluster, label] += round(length * 100)
        names: dict[int, int] = {}
        for (cluster, label), _ in shared.most_common():
            if label not in names.values():
                names.setdefault(cluster, label)
        count = max(self._labels, default=-1) + 1
        # With every number given out, a newcomer takes one that no cluster has claimed.
        free = (n for n in [*range(count, self._most), *range(count)] if n not in names.values())
        new = clusters[len(self._labels) :]
        spoken = np.bincount(new, seconds[len(self._labels) :])
        for cluster in new:
            if cluster not in names:
                earlier = [label for (own, label), _ in shared.most_common() if own == cluster]
                is_premature = earlier and count >= 2 and spoken[cluster] < _LEAST_TO_PART
                names[cluster] = earlier[0] if is_premature else next(free)
            yield names[cluster]

    def _remember(self, voices: Voices, labels: Indexes, costs: list[float]) -> None:
        older = max(len(voices) - _RECENT_WINDOWS, 0)
        totals = sums(voices[:older], labels[:older])
        heard = np.unique(labels[:older])
        totals = totals[heard]
        totals /= np.maximum(totals[:, SECONDS, None] / _LONGEST_MEMORY_SECONDS, 1)
        # Rounded as `save` rounds them, so that a stream that was resumed gets the same labels.
        self._voices = list(
            np.vstack([totals, voices[older:]]).astype(np.float16).astype(np.float32)
        )
        self._labels = [*heard.tolist(), *labels[older:].tolist()]
        self._costs = [0.0] * len(heard) + costs[older:]
