from hypothesis import given, settings
from hypothesis import strategies as st

from tritone_common.protocol.events import (
    EagerFinal,
    Final,
    Partial,
    Resumed,
    SpeechStarted,
    SpeechStopped,
)
from tritone_common.transcript.turn_events import TurnEvents


def checked(*events):
    guard = TurnEvents()
    return [each for event in events for each in guard.check(event)]


def test_a_start_that_is_told_twice_or_late_is_said_once():
    said = [SpeechStarted(0, 1), SpeechStopped(0, 2), SpeechStarted(0, 3)]
    assert checked(said[0], said[0], said[1], said[0], said[1], said[2]) == said


def test_an_eager_final_that_holds_is_not_taken_back():
    eager, final = EagerFinal(0, 0, "a", 0, 1), Final(0, 0, "a", 0, 1)
    assert checked(eager, Partial(0, 0, "a b"), final, Resumed(0, 0)) == [eager, final]


TEXTS = st.sampled_from(["", "a", "b"])
EVENTS = st.one_of(
    st.builds(
        lambda kind, text: kind(0, 0, text, 0, 1), st.sampled_from([EagerFinal, Final]), TEXTS
    ),
    st.just(Resumed(0, 0)),
)


@settings(derandomize=True)
@given(st.lists(EVENTS))
def test_what_follows_an_eager_final_is_its_text_or_resumed(events):
    said = checked(*events)
    assert [e for e in said if isinstance(e, Final)] == [e for e in events if isinstance(e, Final)]
    for before, event in zip([None, *said], said, strict=False):
        if isinstance(before, EagerFinal):
            assert event == Resumed(0, 0) or (
                isinstance(event, Final) and event.text == before.text
            )
        else:
            assert not isinstance(event, Resumed)
