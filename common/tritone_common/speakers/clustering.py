"""Finds the speakers among embeddings, and which of them said each.

Everything here works on `Voices`. A row stands for some speech: the sum of its embeddings, each
times its seconds, followed by those seconds and by how many of them were narrowband. So the row of
a cluster is the sum of its members' rows.

The constants were chosen with CAM++ on half 0 of `perf.accuracy.conversations`.
`_LARGE_SHARE` and `_DISTINCT` also draw on the hour-long recording of half 1.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tritone_common.node_protocol import Window

Voices = npt.NDArray[np.float32]
Floats = npt.NDArray[np.float32]
Indexes = npt.NDArray[np.intp]

SECONDS, _NARROWBAND = -2, -1

_HALF_RELIABLE_SECONDS = 1.1  # two embeddings of this much of one voice have a cosine of 0.5
_SAME_SPEAKER, _SAME_ON_THE_TELEPHONE = 0.72, 0.85  # the least similarity, given much speech
_BENEFIT_OF_DOUBT = 0.2  # how much less will do for two voices of two to three seconds
# A cluster is a speaker if it holds enough seconds, or fewer that are like nobody else's.
_ENOUGH_SECONDS, _ENOUGH_IF_UNLIKE, _UNLIKE = 1.5, 0.8, 0.3
# A long recording has more coughs and crosstalk that could pass for a speaker.
_SECONDS_TO_DOUBLE_ENOUGH, _MOST_TIMES_ENOUGH = 600, 3
# Windows that hold two voices add up there too, and resemble both. A real minor speaker does not.
_LARGE_SHARE, _DISTINCT = 0.02, 0.55
_BLOCK, _MOST_CLUSTERS = 128, 128  # rows, so that time and memory grow no faster than the audio
_ROUNDS = 2
_LEAST_SECONDS = 0.1


def voices_of(windows: Sequence[Window]) -> Voices:
    rows = [[*np.frombuffer(each.embedding, np.float16), 1, each.narrowband] for each in windows]
    seconds = [[max(each.end - each.start, _LEAST_SECONDS)] for each in windows]
    return np.array(rows, np.float32) * np.array(seconds, np.float32)


def sums(voices: Voices, clusters: Indexes) -> Voices:
    totals = np.zeros((clusters.max(initial=-1) + 1, voices.shape[1]), np.float32)
    np.add.at(totals, clusters, voices)
    return totals


def diarize(voices: Voices, switch_costs: Floats, most: int) -> Indexes:
    """Each row's speaker. A switch cost is that of another speaker than in the row before."""
    clusters = voices[:0]
    for first in range(0, len(voices), _BLOCK):
        clusters = np.concatenate([clusters, voices[first : first + _BLOCK]])
        clusters = _agglomerate(clusters, _MOST_CLUSTERS)
    speakers = _agglomerate(_credible(clusters), most)
    owners = None
    for _ in range(_ROUNDS):
        scores = _directions(voices) @ _directions(speakers).T
        if owners is not None:  # a row must not vouch for itself
            others = speakers[owners] - voices
            rows = np.flatnonzero(others[:, SECONDS] > 3 * _LEAST_SECONDS)
            alike = _directions(voices[rows]) * _directions(others[rows])
            scores[rows, owners[rows]] = alike.sum(axis=1)
        path = _best_path(scores * _reliability(voices)[:, None], switch_costs)
        owners = np.unique(path, return_inverse=True)[1]
        speakers = sums(voices, owners)
    assert owners is not None
    return owners


def _reliability(voices: Voices) -> Floats:
    seconds = voices[:, SECONDS]
    reliability: Floats = seconds / (seconds + np.float32(_HALF_RELIABLE_SECONDS))
    return reliability


def _directions(voices: Voices) -> Floats:
    """Their products are the similarities: the cosines, corrected for attenuation.

    Brief speech gives a noisy embedding, and so a low cosine even with its own speaker. Corrected,
    it is near 1 for one speaker at any length, and one threshold serves windows and whole talks.
    """
    vectors = voices[:, :SECONDS]
    lengths = np.linalg.norm(vectors, axis=1) * np.sqrt(_reliability(voices))
    directions: Floats = vectors / np.maximum(lengths, np.float32(1e-9))[:, None]
    return directions


def _thresholds(some: Voices, others: Voices) -> Floats:
    narrowband = np.minimum.outer(*(v[:, _NARROWBAND] / v[:, SECONDS] for v in (some, others)))
    reliability = np.outer(_reliability(some), _reliability(others))
    usual = _SAME_SPEAKER + narrowband * (_SAME_ON_THE_TELEPHONE - _SAME_SPEAKER)
    thresholds: Floats = usual - _BENEFIT_OF_DOUBT * np.sqrt((1 - reliability) / reliability)
    return thresholds


def _agglomerate(voices: Voices, most: int) -> Voices:
    """Merge the most similar pair, while any pass for one speaker or more than `most` are left."""
    voices, directions = voices.copy(), _directions(voices)
    similarity, thresholds = directions @ directions.T, _thresholds(voices, voices)
    np.fill_diagonal(similarity, -np.inf)
    is_left = np.ones(len(voices), bool)
    for count in range(len(voices), 1, -1):
        candidates = np.where(similarity > thresholds, similarity, -np.inf)
        if candidates.max() == -np.inf:
            if count <= most:
                break
            candidates = similarity
        kept, gone = divmod(int(candidates.argmax()), len(voices))
        voices[kept] += voices[gone]
        merged, is_left[gone] = voices[kept : kept + 1], False
        directions[kept] = _directions(merged)[0]
        similarity[kept] = similarity[:, kept] = np.where(
            is_left, directions @ directions[kept], -np.inf
        )
        similarity[gone] = similarity[:, gone] = similarity[kept, kept] = -np.inf
        thresholds[kept] = thresholds[:, kept] = _thresholds(merged, voices)[0]
    return np.compress(is_left, voices, axis=0)


def _credible(clusters: Voices) -> Voices:
    seconds = clusters[:, SECONDS]
    times = min(1 + seconds.sum() / _SECONDS_TO_DOUBLE_ENOUGH, _MOST_TIMES_ENOUGH)
    enough = _ENOUGH_SECONDS * times
    is_large = seconds >= min(max(enough, _LARGE_SHARE * seconds.sum()), seconds.max())
    nearest = (_directions(clusters) @ _directions(clusters[is_large]).T).max(axis=1)
    is_distinct = (nearest < _DISTINCT) & (seconds >= enough)
    is_unlike = (nearest < _UNLIKE) & (seconds >= _ENOUGH_IF_UNLIKE * times)
    return np.compress(is_large | is_distinct | is_unlike, clusters, axis=0)


def _best_path(scores: Floats, switch_costs: Floats) -> Indexes:
    """Viterbi's, through scores of [rows, speakers]."""
    best, everyone = np.zeros(scores.shape[1]), np.arange(scores.shape[1])
    sources = np.empty(scores.shape, np.intp)
    for row, cost in enumerate(switch_costs):
        switching = best.max() - cost
        sources[row] = np.where(best >= switching, everyone, best.argmax())
        best = np.maximum(best, switching) + scores[row]
    path = [best.argmax()]
    for source in sources[:0:-1]:
        path.append(source[path[-1]])
    return np.array(path[::-1], np.intp)
