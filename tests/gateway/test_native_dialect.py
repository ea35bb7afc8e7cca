import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import (
    Done,
    Final,
    Finalized,
    Partial,
    Ready,
    Token,
    Word,
    from_wire,
)
from tritone_common.protocol.options import Options
from tritone_common.session.interface import Start
from tritone_gateway.dialects.interface import Close, End, Finalize
from tritone_gateway.dialects.native.stream import NativeDialect


def decode(*frames):
    dialect = NativeDialect()
    frames = [json.dumps(frame) if isinstance(frame, dict) else frame for frame in frames]
    return [command for frame in frames for command in dialect.decode(frame)]


def test_start_is_optional():
    commands = decode(b"ab", {"type": "finalize", "id": 7}, {"type": "end"})
    assert commands == [Start(partials_overtake=True), b"ab", Finalize(7), End()]


def test_start_describes_the_audio_and_gives_the_options():
    start = {"type": "start", "encoding": "mulaw", "idle_ms": 0, "itn": True, "language": None}
    assert decode(start) == [
        Start(AudioFormat("mulaw"), Options(itn=True, idle_ms=0), partials_overtake=True)
    ]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (["{"], "valid JSON"),
        (["[" * 40_000], "valid JSON"),
        (["[]"], "JSON object"),
        ([{"type": "stop"}], "type must be"),
        ([{"type": "start", "sequence_id": 1}], "unknown option 'sequence_id'"),
        ([{"type": "start", "probe": True}], "unknown option 'probe'"),
        ([{"type": "start", "sample_rate": 1}], "sample_rate"),
        ([{"type": "start", "idle_ms": True}], "idle_ms"),
        ([{"type": "finalize", "id": "x" * 300}], "id must be"),
        ([b"", {"type": "start"}], "first frame"),
    ],
)
def test_mistakes_are_named(frames, cause):
    with pytest.raises(TritoneError, match=cause) as raised:
        decode(*frames)
    assert Close.after(raised.value).code == 1008


@pytest.mark.parametrize(
    "event",
    [
        Ready("abc", {"itn": True}, ("hotwords",)),
        Partial(0, 1, "hi", 0.0, 1.0, (Token(5, " hi", 0.2, -0.1),)),
        Final(1, 2, "你好", 0.5, 1.0, "zh", "idle", (Word("你", 0.5, None, 0.9),), {"a": "b"}),
        Finalized("turn"),
        Done(1.5),
    ],
)
def test_events_survive_the_wire_and_fields_added_later(event):
    frame = next(NativeDialect().encode(event))
    assert from_wire({**json.loads(frame), "later": 1}) == event


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
FIELDS = ("encoding", "sample_rate", "channels", "split_channels", "idle_ms", "hotwords", "id")
MESSAGES = st.builds(
    lambda kind, fields: {**fields, "type": kind},
    st.sampled_from(["start", "start", "finalize", "end"]) | VALUES,
    st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(MESSAGES | st.binary(max_size=4) | st.text(max_size=8), min_size=1, max_size=3))
def test_any_frames_give_one_start_first_or_the_callers_error(frames):
    try:
        commands = decode(*frames)
    except TritoneError as error:
        assert error.code == "invalid_argument"
    else:
        assert [i for i, command in enumerate(commands) if isinstance(command, Start)] == [0]
