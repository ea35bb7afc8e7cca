"""`stable`, from the words of a model to the event that a caller gets."""

from dataclasses import replace

import pytest

from perf.accuracy.stability import count
from tritone.engine.text.formatter import Formatter
from tritone.engine.text.stability import Stability
from tritone.engine.text.words import Word
from tritone_common.protocol.events import Final, Partial
from tritone_common.protocol.node_protocol import NodePartial
from tritone_common.protocol.options import Options
from tritone_common.transcript.postprocessing import Postprocessor
from tritone_common.transcript.text import units


def words(text, confidence=None):
    return [Word(unit, confidence=confidence) for unit in units(text)]


def counts(texts, confidence):
    stability = Stability()
    return [stability.count(words(text, confidence)) for text in texts]


@pytest.mark.parametrize(
    ("confidence", "stable"),
    [(0.95, [1, 2, 3, 4]), (0.8, [0, 2, 3, 4]), (None, [0, 0, 2, 3]), (0.1, [0, 0, 0, 0])],
)
def test_a_less_sure_word_must_stand_for_longer(confidence, stable):
    assert counts(["a b", "a b c", "a b c d", "a b c d e"], confidence) == stable


def test_a_change_unsettles_all_behind_it():
    assert counts(["a b c", "a b c d", "a x c d e", "a x c d e f", ""], 0.8) == [0, 3, 1, 5, 0]


@pytest.mark.parametrize(
    ("said", "language", "shown"),
    [
        ("Yes, please", "en", "Yes|, please"),
        ("it costs twenty five dollars", "en", "it| costs twenty five dollars"),
        ("it costs twenty five dollars or so I hear", "en", "it costs $25 or so I| hear"),
        ("it was on the third", "en", "it was on| the third"),
        ("这里有二十五个人在这里", "zh", "这里有25个人在这|里"),
        ("這裡有二十五個人在這裡", "zh-TW", "這裡有25個人在這|裡"),
        ("es sind 25 Leute", "de", "es sind 25| Leute"),
    ],
)
def test_with_itn_the_stable_part_is_written_as_in_the_final(said, language, shown):
    text, stable = Formatter().partial(words(said), len(words(said)) - 1, language, itn=True)
    assert f"{text[:stable]}|{text[stable:]}" == shown


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("It is 4532 0151 and that is| all I have", "It is [PCI] and that is| all I have"),
        ("It is 4532 0151| 1283", "It is| [PCI]"),
        ("It is 45| 32", "It is|"),
        (
            f"It is 453 {'lovely morning ' * 5}so| what",
            f"It is| 453 {'lovely morning ' * 5}so what",
        ),
    ],
)
def test_nothing_that_a_mask_may_change_is_stable(said, shown):
    partial = NodePartial(0, 0, said.replace("|", ""), stable=said.index("|"))
    masked = Postprocessor(Options(redact=("pci",))).partial(partial)
    assert f"{masked.text[: masked.stable]}|{masked.text[masked.stable :]}" == shown


def test_the_measure_counts_a_word_once_and_tells_words_from_marks():
    partial = Partial(0, 0, "Hi. I set my", stable=len("Hi. I set"))
    events = [
        partial,
        replace(partial, text="Hi. I set my pass"),
        Final(0, 0, "Hi, I reset my", 0, 1),
    ]
    assert count(events) == {"shown": 9, "stable": 6, "marked": 3, "changed": 1, "restyled": 2}
