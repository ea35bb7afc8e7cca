import random

import numpy as np
import pytest

from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_gateway.dialects.interface import TrackAudio
from tritone_gateway.listeners.tracks import Interleaver

PHONE, PACKET = AudioFormat("mulaw", 8_000, 2), 160


def tracks_of(pieces):
    return np.frombuffer(b"".join(pieces), np.uint8).reshape(-1, 2).T


@pytest.mark.parametrize("seed", range(20))
def test_tracks_stay_in_step_through_gaps_jitter_and_skew(seed):
    chance, sent = random.Random(seed), []
    expected = np.full((2, 300 * PACKET), 0xFF, np.uint8)
    for track in range(2):
        lag, gap = (
            chance.uniform(0, 0.3),
            range(first := chance.randrange(200), first + chance.randint(4, 90)),
        )
        for number in (each for each in range(300) if each not in gap):
            data = chance.randbytes(PACKET)
            expected[track, number * PACKET :][:PACKET] = list(data)
            jitter = 0 if number == gap.stop else chance.uniform(-0.03, 0.03)
            sent.append((number / 50 + lag, TrackAudio(track, data, number / 50 + jitter)))
    joined = Interleaver(PHONE)
    pieces = [
        piece for _, audio in sorted(sent, key=lambda e: e[0]) for piece in joined.push(audio)
    ]
    np.testing.assert_array_equal(tracks_of([*pieces, *joined.flush()]), expected)


def test_a_mute_track_holds_the_other_back_half_a_second_and_loses_nothing_when_it_is_late():
    joined = Interleaver(PHONE)
    assert tracks_of(joined.push(TrackAudio(0, bytes(8_000), 0))).shape == (2, 4_000)
    assert tracks_of(joined.push(TrackAudio(1, b"late", 0)))[1].tobytes() == b"late"


def test_a_long_gap_comes_in_small_pieces_and_a_longer_one_is_refused():
    assert max(map(len, Interleaver(PHONE).push(TrackAudio(0, b"a", 600)))) == 16_000
    with pytest.raises(TritoneError, match="at most 3,600 s"):
        list(Interleaver(PHONE).push(TrackAudio(0, b"a", float("inf"))))
