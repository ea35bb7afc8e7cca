"""Finds the speakers among voices, and which of them said each.

The constants were chosen with CAM++ on half 0 of `perf.accuracy.conversations`, and those for the
telephone also on its calls. `_LARGE_SHARE` and `_DISTINCT` draw on the hour of half 1 too.
"""

import numpy as np
import numpy.typing as npt

from tritone_common.transcript.speakers.turns import IN_A_SENTENCE
from tritone_common.transcript.speakers.voices import (
    SECONDS,
    Floats,
    Indexes,
    Voices,
    embeddings,
    narrowband,
    reliability,
    similarities,
    sums,
)

_SAME_SPEAKER = 0.72  # the least similarity, given much speech
_BENEFIT_OF_DOUBT = 0.2  # how much less will do for two voices of two to three seconds
# The least for one speaker's halves on the telephone, by the doubt: with hours of speech in each,
# with about 10 s, and with 1 s. Voices are more alike there.
_DOUBTS, _SAME_ON_THE_TELEPHONE = (0, 0.55, 2.3), (0.9, 0.665, 0.32)
_IF_EXPECTED = 0.1  # how much more alike they may be while there are too few speakers
# A cluster is a speaker if it holds enough seconds, or fewer that are like nobody else's.
_ENOUGH_SECONDS, _ENOUGH_IF_UNLIKE, _UNLIKE = 1.5, 0.8, 0.3
# A long recording has more coughs and crosstalk that could pass for a speaker.
_SECONDS_TO_DOUBLE_ENOUGH, _MOST_TIMES_ENOUGH = 600, 3
# Windows that hold two voices add up there too, and resemble both. A real minor speaker does not.
_LARGE_SHARE, _DISTINCT = 0.02, 0.55
_BLOCK, _MOST_CLUSTERS = 128, 128  # rows, so that time and memory grow no faster than the audio
_LEAST_TO_VOUCH = 0.3  # seconds
_MINOR_ON_THE_TELEPHONE = 0.2  # how much less alike a minor speaker must be there


def diarize(voices: Voices, switch_costs: Floats, least: int, most: int, is_whole: bool) -> Indexes:
    """Each row's speaker. A switch cost is that of another speaker than in the row before.

    Unless the talk `is_whole`, some of the `least` speakers may be yet to come.
    """
    clusters = voices[:0]
    for first in range(0, len(voices), _BLOCK):
        clusters = np.concatenate([clusters, voices[first : first + _BLOCK]])
        clusters = _agglomerate(clusters, _MOST_CLUSTERS)
    speakers = _agglomerate(_credible(clusters), most)
    owners = _refined(voices, switch_costs, _assigned(voices, switch_costs, speakers))
    while (count := owners.max() + 1) < min(most, len(voices)):
        halves = (_bisect(voices, switch_costs, owners == each) for each in range(count))
        margin, rows = max(halves, key=lambda half: half[0])
        if margin + _IF_EXPECTED * (count < least) <= 0:
            if count >= least or not is_whole:
                break
            rows = _least_typical(voices, owners)
        owners[rows] = count
        if (refined := _refined(voices, switch_costs, owners)).max() == count:
            owners = refined
    return owners


def _bisect(
    voices: Voices, switch_costs: Floats, is_own: npt.NDArray[np.bool_]
) -> tuple[float, Indexes]:
    """By how much a speaker's two most different parts are two speakers, and one part's rows.

    Merging from the bottom up joins two similar voices, since brief windows of both resemble each
    other by chance. Whole sentences fall apart along the direction in which they vary most.
    """
    rows = np.flatnonzero(is_own)
    own, costs = voices[rows], np.where(np.diff(rows, prepend=-2) == 1, switch_costs[rows], 0)
    sentences = np.cumsum(costs < IN_A_SENTENCE) - 1
    totals = sums(own, sentences)
    seconds = totals[:, SECONDS, None]
    spread = embeddings(totals) / seconds - embeddings(totals).sum(axis=0) / seconds.sum()
    spread *= np.sqrt(seconds * reliability(totals)[:, None])
    sides = np.linalg.svd(spread, full_matrices=False)[0][:, 0] > 0
    halves = _refined(own, costs, np.unique(sides, return_inverse=True)[1][sentences])
    parts = sums(own, halves)
    enough = max(_ENOUGH_SECONDS, _LARGE_SHARE * voices[:, SECONDS].sum())
    if len(parts) < 2 or parts[:, SECONDS].min() < enough:
        return -np.inf, rows
    threshold = float(_thresholds(*parts))
    if narrowband(parts).min() > 0.5:
        threshold = float(np.interp(_doubt(*parts), _DOUBTS, _SAME_ON_THE_TELEPHONE))
    return threshold - float(similarities(*parts)), rows[halves == 1]


def _least_typical(voices: Voices, owners: Indexes) -> Indexes:
    """The row that is least like the rest of its speaker's."""
    rows = np.flatnonzero(np.bincount(owners)[owners] > 1)
    others = sums(voices, owners)[owners[rows]] - voices[rows]
    return rows[[similarities(voices[rows], others).argmin()]]


def _assigned(voices: Voices, switch_costs: Floats, speakers: Voices) -> Indexes:
    scores = similarities(voices[:, None], speakers)
    return _best_path(scores * reliability(voices)[:, None], switch_costs)


def _refined(voices: Voices, switch_costs: Floats, owners: Indexes) -> Indexes:
    """Gives each row to the speaker whose other rows it resembles: it must not vouch for itself."""
    speakers = sums(voices, owners)
    scores, others = similarities(voices[:, None], speakers), speakers[owners] - voices
    rows = np.flatnonzero(others[:, SECONDS] > _LEAST_TO_VOUCH)
    scores[rows, owners[rows]] = similarities(voices[rows], others[rows])
    return _best_path(scores * reliability(voices)[:, None], switch_costs)


def _thresholds(some: Voices, others: Voices) -> Floats:
    return _SAME_SPEAKER - _BENEFIT_OF_DOUBT * _doubt(some, others)


def _doubt(some: Voices, others: Voices) -> Floats:
    both = reliability(some) * reliability(others)
    doubt: Floats = np.sqrt((1 - both) / both)
    return doubt


def _agglomerate(voices: Voices, most: int) -> Voices:
    """Merge the most similar pair, while any pass for one speaker or more than `most` are left."""
    voices = voices.copy()
    similarity = similarities(voices[:, None], voices)
    thresholds = _thresholds(voices[:, None], voices)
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
        is_left[gone] = False
        similarity[kept] = similarity[:, kept] = np.where(
            is_left, similarities(voices[kept], voices), -np.inf
        )
        similarity[gone] = similarity[:, gone] = similarity[kept, kept] = -np.inf
        thresholds[kept] = thresholds[:, kept] = _thresholds(voices[kept], voices)
    return np.compress(is_left, voices, axis=0)


def _credible(clusters: Voices) -> Voices:
    seconds = clusters[:, SECONDS]
    times = min(1 + seconds.sum() / _SECONDS_TO_DOUBLE_ENOUGH, _MOST_TIMES_ENOUGH)
    enough = _ENOUGH_SECONDS * times
    is_large = seconds >= min(max(enough, _LARGE_SHARE * seconds.sum()), seconds.max())
    nearest = similarities(clusters[:, None], clusters[is_large]).max(axis=1)
    nearest += _MINOR_ON_THE_TELEPHONE * narrowband(clusters)
    few = _ENOUGH_IF_UNLIKE * times
    is_distinct = nearest < np.interp(seconds, [few, enough], [_UNLIKE, _DISTINCT], left=-np.inf)
    return np.compress(is_large | is_distinct, clusters, axis=0)


def _best_path(scores: Floats, switch_costs: Floats) -> Indexes:
    """Viterbi's, through scores of [rows, speakers]. Speakers without a row lose their numbers."""
    best, everyone = np.zeros(scores.shape[1]), np.arange(scores.shape[1])
    sources = np.empty(scores.shape, np.intp)
    for row, cost in enumerate(switch_costs):
        switching = best.max() - cost
        sources[row] = np.where(best >= switching, everyone, best.argmax())
        best = np.maximum(best, switching) + scores[row]
    path = [best.argmax()]
    for source in sources[:0:-1]:
        path.append(source[path[-1]])
    return np.unique(path[::-1], return_inverse=True)[1]
