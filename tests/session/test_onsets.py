"""What the speech detector adds to a stream's own starts and stops, which may be far behind."""

import random

import pytest

from tritone_common.protocol.audio_format import AudioFormat
from tritone_common.protocol.events import SpeechStarted, SpeechStopped
from tritone_common.protocol.options import Options
from tritone_common.session.interface import Start
from tritone_common.session.onsets import Onsets
from tritone_common.transcript.turn_events import TurnEvents


@pytest.mark.parametrize("seed", range(30))
async def test_every_turn_is_told_once_and_in_order_whichever_is_ahead(seed):
    """A gap below the endpoint stands for an idle cut, of which the detector cannot be sure."""
    draw, time, heard = random.Random(seed), 0, []
    for kind in [SpeechStarted, SpeechStopped] * 8:
        time += draw.choice([0.25, 1])
        heard.append(kind(0, time))
    turns, told = TurnEvents(), []

    async def emit(event, due):
        told.extend(turns.check(event))

    start = Start(AudioFormat(), Options(speech_events=True))
    onsets = Onsets(start, None, emit, turns.told_until)
    onsets.close()
    sources = [(onsets._pass_on, iter(heard)), (emit, iter(heard))]
    for give, events in draw.sample(sources, 32, counts=[16, 16]):
        await give(next(events), None)
    assert told == heard
