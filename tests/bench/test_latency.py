import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import CLIP, RATE, pcm16, read, silence
from tritone.bench.clips import Clip, load_clips
from tritone.bench.files import Transcript, score
from tritone.bench.latency import Delays, Script, Spread, write_scripts
from tritone.bench.live import Bounds, Caller, Trial, find_capacity
from tritone.bench.manifest import Utterance
from tritone.bench.target import Result


def clip(*parts):
    return Clip(Utterance(Path("x"), "red car"), pcm16(np.concatenate(parts)))


def tone(seconds):
    return 0.3 * np.sin(np.arange(round(seconds * RATE)) * 0.2)


def partial(at, text="a"):
    return at, Result(text, False)


def final(at, start, end, text="red car"):
    return at, Result(text, True, start, end)


def measured(turns, *heard):
    delays = Delays()
    delays.add(turns, heard)
    return delays


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("gain", [1, 0.02])
def test_speech_is_found_by_loudness_and_a_click_is_not(noise, gain):
    samples = np.concatenate([silence(0.5), tone(2), silence(0.6), tone(0.02), silence(0.4)])
    samples += np.random.default_rng(0).normal(0, noise, len(samples))
    assert clip(samples * gain).speech == (0.5, 2.5)


def test_parts_of_a_recording_are_cut_out():
    [part] = load_clips([Utterance(CLIP, "", start=1, end=2.5)])
    assert part.audio == pcm16(read()[RATE : RATE * 5 // 2])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 2000), min_size=1, max_size=4), st.integers(1, 200))
def test_packets_are_the_clips_and_their_pauses(lengths, packet_ms):
    clips = [clip(tone(length / RATE)) for length in lengths]
    packets = list(Script(clips, pause=0.01).packets(packet_ms / 1000))
    assert b"".join(packets) == b"".join(each.audio + bytes(320) for each in clips)
    assert {len(packet) for packet in packets[:-1]} <= {32 * packet_ms}


def test_streams_end_together_and_say_different_things():
    clips = [clip(tone(seconds)) for seconds in (7, 2, 40, 5, 3, 9, 1, 6, 4, 8)]
    scripts = write_scripts(clips, streams=4, seconds=20, pause=1)
    assert all(18 < script.seconds <= 20 for script in scripts)
    assert len({tuple(script.clips) for script in scripts}) == 4
    assert [s.seconds for s in write_scripts(clips[2:3], 2, 20, 1)] == [41, 41]


def test_delays_count_from_the_speech_and_wait_for_its_last_final():
    heard = [partial(1.5), partial(2.5), final(3.5, 1, 3), partial(4), final(5.75, 3.5, 5)]
    delays = measured([(1, 5)], *heard)
    assert delays == Delays([0.5], [0.5, 1, 1, 0.5, 1.75], [0.75], speech_seconds=4, partials=3)


def test_late_answers_go_to_the_turn_that_they_are_about():
    heard = [partial(4.5), final(5, 0, 2), partial(7), final(9, 4, 6)]
    delays = measured([(0, 2), (4, 6)], *heard)
    assert (delays.first_partial, delays.final) == ([4.5, 3], [3, 3])


def test_a_lack_of_partials_is_a_long_wait():
    assert measured([(0, 8)], final(8.5, 0, 8)) == Delays([8.5], [8.5], [0.5], speech_seconds=8)


def test_a_final_that_misses_the_end_does_not_answer_it():
    assert measured([(0, 8)], final(4.5, 0, 4)).final == [math.inf]
    assert measured([(0, 8)]) == Delays([math.inf], [math.inf], [math.inf], speech_seconds=8)


def test_percentiles_are_values_that_were_seen():
    assert Spread.of([*range(98, 0, -1), math.inf, math.inf]) == Spread(100, 50, 95, math.inf)


def test_a_trial_holds_only_within_both_bounds_and_with_no_failure():
    script = Script([clip(tone(2))], pause=1)
    trial = Trial.of([Caller(script, [partial(1), final(3, 0, 2, "Red, cat.")])], 1)
    assert trial.error_rates["en"].percent == 50
    assert [trial.holds(Bounds(*b)) for b in [(1, 1), (0.9, 1), (1, 0.9)]] == [True, False, False]
    refused = Trial.of([*trial.callers * 30, Caller(script, failure="overloaded")], 31)
    assert (refused.final.p95, refused.unanswered, refused.holds(Bounds())) == (1, 1, False)


def test_each_language_is_scored_in_its_own_unit():
    rates = score(
        [
            Transcript(Utterance(Path("x"), "你好世界"), "你好 世间", None),
            Transcript(Utterance(Path("y"), "guten Tag", "de-AT"), "Guten Tag!", "nl"),
        ]
    )
    assert {k: (r.name, r.percent) for k, r in rates.items()} == {
        "zh": ("CER", 25),
        "de": ("WER", 0),
    }


@pytest.mark.parametrize("first", [1, 8, 500])
@pytest.mark.parametrize("capacity", [0, 1, 7, 8, 23, 130, 200, 999])
async def test_the_search_ends_on_a_number_that_held(first, capacity):
    tried = []

    async def holds(streams):
        tried.append(streams)
        return streams <= capacity

    found = await find_capacity(holds, first, 200, rest=0)
    assert 0.95 * min(capacity, 200) <= found <= min(capacity, 200)
    assert found in [0, *tried]
    assert len(set(tried)) == len(tried) <= 14
