"""Sums of speaker embeddings, and how alike two of them are.

A row of `Voices` stands for some speech. It holds the embeddings of its windows, their lines'
spectra, a one, and whether they were narrowband: each times the window's seconds, and summed. So
the row of a cluster is the sum of its members' rows. Functions of two arrays broadcast their rows.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tritone_common.protocol.node_protocol import LINE_BANDS, Window

Voices = npt.NDArray[np.float32]
Floats = npt.NDArray[np.float32]
Indexes = npt.NDArray[np.intp]

_LINE = slice(-2 - LINE_BANDS, -2)
SECONDS, _NARROWBAND = -2, -1

_LEAST_SECONDS = 0.1
_HALF_RELIABLE_SECONDS = 1.1  # two embeddings of this much of one voice have a cosine of 0.5
_LONGER_ON_THE_TELEPHONE = 0.4  # seconds
# In bels, by which the spectra of one caller differ: in long talks, and more in a second of speech.
_SAME_LINE, _SAME_LINE_IN_A_SECOND = 0.3, 0.45
_PER_BEL, _MOST_FOR_A_LINE = 0.3, 0.25  # less similarity


def voices_of(windows: Sequence[Window]) -> Voices:
    rows = [
        [*np.frombuffer(w.embedding, np.float16), *(w.line or [0] * LINE_BANDS), 1, w.narrowband]
        for w in windows
    ]
    seconds = [[max(each.end - each.start, _LEAST_SECONDS)] for each in windows]
    return np.array(rows, np.float32) * np.array(seconds, np.float32)


def sums(voices: Voices, clusters: Indexes) -> Voices:
    totals = np.zeros((clusters.max(initial=-1) + 1, voices.shape[1]), np.float32)
    np.add.at(totals, clusters, voices)
    return totals


def embeddings(voices: Voices) -> Floats:
    return voices[..., : _LINE.start]


def narrowband(voices: Voices) -> Floats:
    """The share of the speech that is."""
    return voices[..., _NARROWBAND] / voices[..., SECONDS]


def reliability(voices: Voices) -> Floats:
    seconds = voices[..., SECONDS]
    half = _HALF_RELIABLE_SECONDS + _LONGER_ON_THE_TELEPHONE * narrowband(voices)
    share: Floats = seconds / (seconds + half)
    return share


def similarities(some: Voices, others: Voices) -> Floats:
    """The cosines, corrected for attenuation, and less for callers on unlike lines.

    Brief speech gives a noisy embedding, and so a low cosine even with its own speaker. Corrected,
    it is near 1 for one speaker at any length, and one threshold serves windows and whole talks.
    """
    cosines: Floats = np.einsum("...i,...i", _directions(some), _directions(others))
    on_the_telephone = np.minimum(narrowband(some), narrowband(others))
    if on_the_telephone.any():
        cosines -= on_the_telephone * _for_their_lines(some, others)
    return cosines


def _directions(voices: Voices) -> Floats:
    lengths = np.linalg.norm(embeddings(voices), axis=-1) * np.sqrt(reliability(voices))
    directions: Floats = embeddings(voices) / np.maximum(lengths, np.float32(1e-9))[..., None]
    return directions


def _for_their_lines(some: Voices, others: Voices) -> Floats:
    seconds = [np.maximum(each[..., _NARROWBAND], _LEAST_SECONDS) for each in (some, others)]
    difference = (
        some[..., _LINE] / seconds[0][..., None] - others[..., _LINE] / seconds[1][..., None]
    )
    usual = _SAME_LINE**2 + _SAME_LINE_IN_A_SECOND**2 * (1 / seconds[0] + 1 / seconds[1])
    beyond = np.sqrt(np.square(difference).mean(axis=-1)) - np.sqrt(usual)
    less: Floats = np.clip(_PER_BEL * beyond, 0, _MOST_FOR_A_LINE)
    return less
