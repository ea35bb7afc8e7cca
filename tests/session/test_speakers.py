"""Speaker labels from made-up embeddings that are as noisy as a real model's."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Token, Word
from tritone_common.protocol.node_protocol import (
    LINE_BANDS,
    NodeFinal,
    NodePartial,
    Window,
    for_clients,
)
from tritone_common.protocol.options import Options, Resume, Scope
from tritone_common.transcript import postprocessing
from tritone_common.transcript.postprocessing import Postprocessor

SIZE = 192
LIVE, FILE = Options(speakers=True), Options(speakers=True, recording=True)


def unit(vector):
    return vector / np.linalg.norm(vector)


class Room:
    """Each window has two words and lasts 1.2 s. `alike` is the cosine between any two voices.

    Each voice's line is `apart` bels louder than the one before.
    """

    def __init__(self, alike=0.1, narrowband=False, apart=0):
        self._noise, self._narrowband, self._apart = np.random.default_rng(0), narrowband, apart
        self._spectra = np.random.default_rng(1)
        shared = self._random() * alike**0.5
        self._voices = [shared + self._random() * (1 - alike) ** 0.5 for _ in range(40)]
        self._segments, self._now = count(), 0

    def _random(self):
        return unit(self._noise.normal(size=SIZE))

    def final(self, *speakers):
        start, words, windows = self._now, [], []
        for speaker in speakers:
            embedding = unit(self._voices[speaker] + self._random()).astype(np.float16)
            first, self._now = self._now, self._now + 1.2
            line = self._spectra.normal(speaker * self._apart, 0.4, LINE_BANDS * self._narrowband)
            windows.append(
                Window(first, self._now, embedding.tobytes(), self._narrowband, tuple(line))
            )
            words += [Word(f"s{speaker}", first, first + 0.6), Word("so", first + 0.6, self._now)]
        return NodeFinal(
            *(0, next(self._segments), " ".join(word.word for word in words), start, self._now),
            words=tuple(words),
            tokens=tuple(Token(0, f" {word.word}", word.start) for word in words),
            windows=tuple(windows),
        )


def labelled(stage, finals):
    released = []
    for final in finals:
        stage.hold(final)
        released += stage.release() if stage.is_due else ()
    return released + stage.release()


def speakers(finals):
    return [final.speaker for final in finals]


@pytest.mark.parametrize("options", [LIVE, FILE])
def test_a_final_is_split_where_the_speaker_changes(options):
    room, stage = Room(), Postprocessor(options)
    finals = labelled(stage, [room.final(7, 7, 3, 3, 7), room.final(3)])
    assert [(each.segment, each.speaker, each.text, each.reason) for each in finals] == [
        (0, 0, "s7 so s7 so", "speaker"),
        (1, 1, "s3 so s3 so", "speaker"),
        (2, 0, "s7 so", "endpoint"),
        (3, 1, "s3 so", "endpoint"),
    ]
    assert [each.start for each in finals] == pytest.approx([0, 2.4, 4.8, 6])
    for final in finals:
        assert {word.speaker for word in final.words} == {final.speaker}
        assert "".join(token.piece for token in final.tokens).strip() == final.text
        assert for_clients(final)["text"] == final.text and "windows" not in for_clients(final)
    assert stage.partial(NodePartial(0, 2, "next")).segment == 4


@pytest.mark.parametrize("options", [LIVE, FILE])
@pytest.mark.parametrize("present", [1, 2, 6])
def test_labels_hold_through_a_long_talk(options, present):
    room, turns = Room(), [turn % present for turn in range(300)]
    finals = [room.final(*[speaker] * 3) for speaker in turns]
    assert speakers(labelled(Postprocessor(options), finals)) == turns


def test_similar_voices_on_the_telephone_come_apart():
    room, turns = Room(alike=0.7, narrowband=True), [0, 1] * 10
    finals = [room.final(*[speaker] * 4) for speaker in turns]
    assert speakers(labelled(Postprocessor(FILE), finals)) == turns
    live = speakers(labelled(Postprocessor(LIVE), finals))
    assert len(set(live[-6::2])) == len(set(live[-5::2])) == 1 and live[-1] != live[-2]


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize(("most", "expected"), [(1, 1), (3, 3), (None, 32)])
def test_the_number_of_speakers_is_capped(recording, most, expected):
    room = Room()
    stage = Postprocessor(Options(speakers=True, max_speakers=most, recording=recording))
    finals = labelled(stage, [room.final(*[speaker] * 4) for speaker in range(40)])
    assert list(dict.fromkeys(speakers(finals))) == list(range(expected))


@pytest.mark.parametrize(("apart", "expected"), [(0, [0, 0]), (0.9, [0, 1])])
def test_callers_who_sound_alike_are_told_apart_by_their_lines(apart, expected):
    room = Room(alike=0.82, narrowband=True, apart=apart)
    finals = [room.final(*[speaker] * 2) for speaker in [0, 1] * 6]
    assert speakers(labelled(Postprocessor(FILE), finals)) == expected * 6


def test_the_least_number_of_speakers_parts_two_voices_that_would_pass_for_one():
    room, turns = Room(alike=0.7), [0, 1] * 10
    finals = [room.final(*[speaker] * 4) for speaker in turns]
    assert set(speakers(labelled(Postprocessor(FILE), finals))) == {0}
    assert (
        speakers(labelled(Postprocessor(Options(min_speakers=2, recording=True)), finals)) == turns
    )
    live = speakers(labelled(Postprocessor(Options(min_speakers=2)), finals))
    assert live[-6:] in ([0, 1] * 3, [1, 0] * 3)


@pytest.mark.parametrize(("present", "asked"), [(1, 2), (2, 2), (2, 5), (6, 3)])
def test_the_least_and_the_most_together_fix_a_recordings_count(present, asked):
    room = Room()
    stage = Postprocessor(Options(min_speakers=asked, max_speakers=asked, recording=True))
    finals = labelled(stage, [room.final(*[turn % present] * 3) for turn in range(18)])
    assert list(dict.fromkeys(speakers(finals))) == list(range(asked))


def test_more_speakers_than_windows_cannot_be_had():
    stage = Postprocessor(Options(min_speakers=5, recording=True))
    assert speakers(labelled(stage, [Room().final(0, 0)])) == [0, 1]


def test_a_live_stream_does_not_halve_its_first_speaker_while_the_second_is_yet_to_come():
    room, turns = Room(), [0] * 8 + [1, 0] * 3
    stage = Postprocessor(Options(min_speakers=2, max_speakers=2))
    assert speakers(labelled(stage, [room.final(*[speaker] * 3) for speaker in turns])) == turns


def test_a_least_number_above_the_most_is_refused():
    with pytest.raises(TritoneError, match="min_speakers must be at most max_speakers"):
        Options().changed({"min_speakers": 3, "max_speakers": 2}, Scope.STREAM)


def test_a_very_long_recording_is_released_a_stretch_at_a_time(monkeypatch):
    monkeypatch.setattr(postprocessing, "MOST_HELD_WINDOWS", 60)
    room, stage, released = Room(), Postprocessor(FILE), []
    for turn in range(100):
        stage.hold(room.final(*[turn % 3] * 3))
        released += stage.release() if stage.is_due else ()
    assert speakers(released) == [turn % 3 for turn in range(100)]


def test_a_resumed_stream_gets_the_labels_of_an_undisturbed_one():
    room = Room(alike=0.55)
    finals = [room.final(turn % 3, turn % 4) for turn in range(60)]
    undisturbed, before = labelled(Postprocessor(LIVE), finals), Postprocessor(LIVE)
    given = labelled(before, finals[:40])
    resume = before.checkpoint(Resume(segment=40))
    given += labelled(Postprocessor(Options(speakers=True, resume=resume)), finals[40:])
    assert speakers(given) == speakers(undisturbed)
    assert len(resume.speakers) < 25_000


@pytest.mark.parametrize(
    "saved", [b"\xc1", b"\x91\x93\x00\xc4\x03abc\x00", b"\x91\x93\x63\xc4\x06aaaaaa\x00"]
)
def test_a_resume_point_with_no_voices_is_refused(saved):
    with pytest.raises(TritoneError, match="resume must be"):
        Postprocessor(Options(speakers=True, resume=Resume(speakers=saved)))


def test_known_speakers_get_the_first_numbers():
    room = Room()
    stage = Postprocessor(FILE, [room.final(*[speaker] * 3).windows for speaker in (4, 5, 6)])
    finals = [room.final(*[speaker] * 3) for speaker in (9, 5, 4, 9)]
    assert speakers(labelled(stage, finals)) == [3, 1, 0, 3]


def test_a_final_without_word_times_goes_whole_to_its_main_speaker():
    room = Room()
    first, windows = room.final(0, 0, 0), room.final(0, 1, 1, 1).windows
    untimed = NodeFinal(0, 1, "a b", 0, 9, words=(Word("a"), Word("b")), windows=windows)
    assert speakers(labelled(Postprocessor(LIVE), [first, untimed])) == [0, 1]


def test_without_embeddings_nothing_is_held_back():
    stage = Postprocessor(FILE)
    stage.hold(NodeFinal(0, 0, "Hello", 0, 1))
    assert stage.is_due and speakers(stage.release()) == [None]


def test_a_title_is_not_parted_from_its_name():
    final = Room().final(0, 0, 1, 1)
    words = [replace(word, word="Mr.") if n == 3 else word for n, word in enumerate(final.words)]
    final = replace(final, words=tuple(words), text=" ".join(word.word for word in words))
    assert labelled(Postprocessor(LIVE), [final])[1].text.startswith("Mr. s1")
