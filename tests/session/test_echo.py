"""Echo suppression as a plain object, on the bundled synthetic voices."""

import asyncio

import numpy as np
import pytest

from perf.accuracy.conversations import read_channels
from perf.accuracy.lines import ECHOES, Echo
from tests.support.audio import CLIP, RATE, read, silence
from tests.support.fake_node import FakeNode, events_of, service_of, start
from tests.support.virtual_time import in_virtual_time
from tritone_common.audio import AudioFormat
from tritone_common.audio.echo.spectra import BLOCK
from tritone_common.audio.echo.suppressor import EchoSuppressor
from tritone_common.protocol.node_protocol import STREAMING

CALL = read_channels(CLIP.with_name("call.ogg"))
TALKER = np.append(read(), silence(1.5))
NOBODY = np.zeros_like(TALKER)
# The caller's first words, at the moments when the talker is in mid-sentence.
_FIRST = int(np.argmax(np.abs(CALL[1]) > 0.02))
INTERRUPTION = NOBODY.copy()
INTERRUPTION[5 * RATE : 6 * RATE] = CALL[1, _FIRST : _FIRST + RATE]


def suppressed(*channels, packet=None):
    suppressor, audio = EchoSuppressor(len(channels)), np.stack(channels)
    packets = np.hsplit(audio, range(packet, audio.shape[1], packet)) if packet else [audio]
    given = [*map(suppressor.push, packets), suppressor.push(audio[:, :0], flush=True)]
    return [np.concatenate(parts) for parts in zip(*given, strict=True)]


def energy(samples):
    """Of what stands out of a line's noise."""
    return float(np.square(samples[np.abs(samples) > 0.001]).sum())


@pytest.mark.parametrize("echo", [*ECHOES, Echo(20, 7)], ids=str)
def test_an_echo_is_muted_from_its_first_word_and_its_source_is_left_alone(echo):
    line = echo.added(NOBODY, TALKER)
    talker, heard = suppressed(TALKER, line)
    assert np.array_equal(talker, TALKER)
    assert energy(heard) < 0.01 * energy(line)


@pytest.mark.parametrize("echo", ECHOES, ids=str)
def test_a_voice_that_speaks_over_the_echo_stays(echo):
    line = echo.added(INTERRUPTION, TALKER)
    _, heard = suppressed(TALKER, line)
    assert energy(INTERRUPTION[heard == 0]) < 0.01 * energy(INTERRUPTION)
    assert energy(heard[: 4 * RATE]) < 0.01 * energy(line[: 4 * RATE])


@pytest.mark.parametrize(
    "other",
    [
        TALKER,
        np.roll(TALKER, RATE // 2),
        0.05 * INTERRUPTION,
        0.1 * np.resize(CALL[1], len(TALKER)),
    ],
    ids=["the same twice", "the same later", "a faint interruption", "a quiet line"],
)
def test_what_is_no_echo_is_not_changed_by_a_bit(other):
    assert np.array_equal(suppressed(TALKER, other), [TALKER, other])


def test_an_echo_that_begins_or_moves_in_mid_call_is_found():
    lines = [NOBODY, Echo(80, 15).added(NOBODY, TALKER), Echo(500, 25).added(NOBODY, TALKER)]
    _, heard = suppressed(np.tile(TALKER, 3), np.concatenate(lines))
    for line, part in zip(lines, np.split(heard, 3), strict=True):
        assert energy(part) <= 0.01 * energy(line)


def test_a_click_lets_no_echo_through():
    click = NOBODY.copy()
    click[5 * RATE + 300 : 5 * RATE + 400] = np.random.default_rng(0).normal(0, 0.2, 100)
    _, heard = suppressed(TALKER, Echo(40, 20).added(click, TALKER))
    assert 0 < np.count_nonzero(np.abs(heard) > 0.002) <= BLOCK


def test_the_faint_echo_of_a_lone_first_word_is_muted():
    word = np.append(TALKER[: int(0.55 * RATE)], silence(1))
    line = ECHOES[1].added(np.zeros_like(word), word)
    assert energy(suppressed(word, line)[1]) < 0.01 * energy(line)


def test_an_echo_that_has_ended_mutes_no_faint_voice():
    faint = 0.02 * INTERRUPTION
    _, heard = suppressed(np.tile(TALKER, 2), np.append(Echo(80, 8).added(NOBODY, TALKER), faint))
    assert np.array_equal(heard[len(TALKER) + RATE :], faint[RATE:])


def test_it_is_found_between_any_two_of_several_channels():
    line = Echo(200, 20).added(NOBODY, TALKER)
    heard, interruption, talker = suppressed(line, INTERRUPTION, TALKER)
    assert energy(heard) < 0.01 * energy(line)
    assert np.array_equal([interruption, talker], [INTERRUPTION, TALKER])


@pytest.mark.parametrize("packet", [320, 1023, 7777])
def test_the_size_of_packets_changes_nothing(packet):
    line = ECHOES[3].added(INTERRUPTION, TALKER)
    assert np.array_equal(suppressed(TALKER, line, packet=packet), suppressed(TALKER, line))


def test_a_flush_gives_every_sample_once_and_no_channel_lags_for_long():
    suppressor, audio = EchoSuppressor(2), np.stack([TALKER, ECHOES[1].added(NOBODY, TALKER)])
    counts, taken, talker = np.zeros(2, int), 0, []
    for index, packet in enumerate(np.hsplit(audio, range(700, 3 * RATE, 700))):
        rows = suppressor.push(packet, flush=index % 9 == 8)
        counts, taken = counts + list(map(len, rows)), taken + packet.shape[1]
        talker.append(rows[0])
        assert taken - counts.min() < 0.65 * RATE
        assert index % 9 != 8 or set(counts) == {taken}
    assert np.array_equal(np.concatenate(talker), TALKER[: counts[0]])


def test_a_talker_beside_a_quiet_line_waits_only_for_whole_blocks():
    suppressor, audio = EchoSuppressor(2), np.stack([TALKER, Echo(0, 100).added(NOBODY, TALKER)])
    suppressor.push(audio[:, :RATE], flush=True)
    first = RATE
    while first < 4 * RATE:
        stop = first + suppressor.needed_for(1500)
        assert len(suppressor.push(audio[:, first:stop])[0]) == stop - first < 1500 + BLOCK
        first = stop


@in_virtual_time
async def test_a_node_gets_the_same_audio_at_any_pace_and_after_a_failover():
    audio = np.stack([TALKER, ECHOES[1].added(INTERRUPTION, TALKER)])
    expected, first, second = suppressed(*audio), FakeNode(), FakeNode()

    async def packets():
        second.state = "up"
        for index, packet in enumerate(np.hsplit(audio, range(3000, audio.shape[1], 3000))):
            first.state = "dead" if index > 20 else "up"
            yield packet.T.tobytes()
            await asyncio.sleep(0.05)

    async with service_of(first, second) as service:
        await events_of(service, start(AudioFormat("f32le", 16_000, 2, True)), packets())
    sequences = {}
    for model, samples, parameters in first.requests + second.requests:
        if model == STREAMING and not parameters.get("probe"):
            point = parameters.get("resume", {}).get("sample", 0)
            sequences.setdefault(parameters["sequence_id"], (point, []))[1].append(samples)
    assert len(sequences) > 2
    for point, parts in sequences.values():
        sent = np.concatenate(parts)
        assert any(np.array_equal(sent, row[point : point + len(sent)]) for row in expected)
