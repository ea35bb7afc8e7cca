"""The shortcut beside the real parser: together they must give what the parser alone would."""

from collections import deque
from itertools import groupby, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from websockets.protocol import OPEN
from websockets.server import ServerProtocol

from tritone_gateway.listeners.audio_shortcut import AudioShortcut

AUDIO = Frame(Opcode.BINARY, bytes(range(200))).serialize(mask=True)


def wire(kind, size, number):
    data = bytes([number + 33]) * size
    frames = {
        "audio": [Frame(Opcode.BINARY, data)],
        "text": [Frame(Opcode.TEXT, data)],
        "ping": [Frame(Opcode.PING, data[:125])],
        "fragments": [
            Frame(Opcode.BINARY, data[:200], fin=False),
            Frame(Opcode.PING, b""),
            Frame(Opcode.CONT, data[200:]),
        ],
    }[kind]
    return b"".join(frame.serialize(mask=True) for frame in frames)


def joined(messages):
    """Audio may be joined, and empty audio, which ends some dialects' streams, may not."""
    runs = groupby(messages, lambda each: isinstance(each, bytes) and each != b"")
    return [each for is_audio, run in runs for each in ([b"".join(run)] if is_audio else run)]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["audio", "audio", "audio", "text", "ping", "fragments"]),
            st.sampled_from([0, 125, 126, 640, 640, 65_535, 65_536]),
        ),
        max_size=12,
    ),
    st.randoms(use_true_random=False),
)
def test_any_reads_give_the_same_messages_in_the_same_order(sent, chance):
    wires = [wire(kind, size, number) for number, (kind, size) in enumerate(sent)]
    data, cuts, end = b"".join(wires), {0}, 0
    for each in wires:
        end += len(each)
        cuts.add(min(end + chance.choice([0, 0, 0, 1, 3, 9, 100]), len(data)))
    shortcut, parser, queued, heard, message = (
        AudioShortcut(),
        ServerProtocol(state=OPEN),
        deque(),
        [],
        b"",
    )

    def take(audio):
        if has_room := chance.random() < 0.8:
            heard.append(audio)
        return 0 if has_room else None

    shortcut.taker = take
    for first, stop in pairwise(sorted(cuts | {len(data)})):
        parser.receive_data(shortcut.sift(data[first:stop]))
        for frame in parser.events_received():
            if frame.opcode is not Opcode.PING:
                message += frame.data
                if frame.fin:
                    queued.append(message.decode() if frame.opcode is Opcode.TEXT else message)
                    message = b""
        while queued and chance.random() < 0.7:
            heard.append(queued.popleft())
            shortcut.unreceived -= 1
    expected = [
        chr(number + 33) * size if kind == "text" else bytes([number + 33]) * size
        for number, (kind, size) in enumerate(sent)
        if kind != "ping"
    ]
    assert parser.parser_exc is None
    assert joined([*heard, *queued]) == joined(expected)


def test_plain_audio_never_reaches_the_parser_while_someone_takes_it():
    shortcut, heard = AudioShortcut(), []
    shortcut.taker = lambda audio: heard.append(audio) or 0
    assert (shortcut.sift(AUDIO * 2), heard) == (b"", [bytes(range(200)) * 2])
    shortcut.taker = None
    assert shortcut.sift(AUDIO) == AUDIO


def test_frames_that_break_the_protocol_are_left_to_the_parser():
    unmasked = Frame(Opcode.BINARY, bytes(200)).serialize(mask=False)
    unfinished = Frame(Opcode.BINARY, b"a", fin=False).serialize(mask=True)
    for reads in ([unmasked], [b"\xc2" + AUDIO[1:]], [unfinished, AUDIO]):
        shortcut = AudioShortcut()
        shortcut.taker = lambda audio: 0
        assert list(map(shortcut.sift, reads)) == reads


@pytest.mark.parametrize(
    ("connections", "patience", "rest"),
    [(15, 1, 0), (40, 1, 0.07), (40, 0.05, 0.05), (40, -1, 0), (40, None, 0)],
)
def test_a_busy_gateway_rests_until_the_beat_unless_a_final_may_be_due(connections, patience, rest):
    shortcut = AudioShortcut()
    shortcut.taker = lambda audio: patience
    shortcut.sift(AUDIO)
    assert shortcut.rest(8.01, connections) == pytest.approx(rest)
