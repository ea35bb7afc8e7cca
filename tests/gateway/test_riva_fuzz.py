"""Whatever Riva's client sends, the dialect keeps to the interface or raises TritoneError."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.test_dialect_fuzz import BINARY, NUMBERS, TEXTS, converse, fuzz, speech
from tritone_common.protocol.errors import TritoneError
from tritone_gateway.dialects.interface import Close
from tritone_gateway.dialects.riva.messages import make
from tritone_gateway.dialects.riva.recognition import Recognize, StreamingRecognize

KNOWN = st.sampled_from(["redact", "pci", "force_eou", "true"])


def values(message):
    """Some of its fields, with any values of their types."""

    def value(field):
        scalars = {
            field.TYPE_STRING: KNOWN | TEXTS.filter(lambda text: text != "\ud800"),
            field.TYPE_BYTES: BINARY,
            field.TYPE_BOOL: st.booleans(),
            field.TYPE_INT32: st.sampled_from([0, 1]) | NUMBERS,
            field.TYPE_FLOAT: st.floats(width=32),
        }
        one = values(field.message_type) if field.message_type else scalars[field.type]
        return st.lists(one, max_size=2) if field.is_repeated else one

    return st.fixed_dictionaries({}, optional={each.name: value(each) for each in message.fields})


def requests(kind, **given):
    fields = values(make(kind).DESCRIPTOR)
    return fields.map(lambda chosen: make(kind, **given | chosen).SerializeToString())


def as_text(dialect):
    """With replies in the form that `converse` checks."""

    def encode(event):
        for reply in dialect.encode(event):
            if isinstance(reply, Close | TritoneError):
                yield reply if isinstance(reply, Close) else str(reply)
            else:
                yield repr(reply.SerializeToString())

    return SimpleNamespace(greet=dialect.greet, decode=dialect.decode, encode=encode)


def check(dialect, frames, events):
    converse(as_text(dialect), frames, events)
    report = ", ".join(dialect.unsupported)
    assert report.isascii() and report.isprintable()  # as metadata must be


@fuzz
@given(
    requests("StreamingRequest", streaming_config={}),
    st.lists(requests("StreamingRequest") | BINARY, max_size=2),
    speech(),
)
def test_streams(first, rest, events):
    check(StreamingRecognize([]), [*map(memoryview, [first, *rest]), None], events)


@fuzz
@given(requests("Request") | BINARY, st.integers(0, 200), speech())
def test_recordings(data, cut, events):
    check(Recognize([]), [memoryview(data)[:cut]], events)


def test_a_long_message_that_is_not_protobuf():
    with pytest.raises(TritoneError, match="not a valid protobuf"):
        list(Recognize([]).decode(memoryview(b"\xff" * (2 << 20))))
