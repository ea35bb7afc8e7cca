"""The option `replace`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.session.test_written_forms import final
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Word
from tritone_common.protocol.node_protocol import NodePartial
from tritone_common.protocol.options import LIVE, Scope
from tritone_common.transcript.postprocessing import Postprocessor


def stage_for(pairs, **options):
    return Postprocessor(LIVE.changed({"replace": pairs, **options}, Scope.STREAM))


def through(stage, text):
    stage.hold(final(text))
    [given] = stage.release()
    assert "".join(word.word for word in given.words).replace(" ", "") == given.text.replace(
        " ", ""
    )
    return given


@pytest.mark.parametrize(
    ("pairs", "said", "written"),
    [
        ({"try tone": "Tritone"}, "Try tone, or try-tone's.", "Tritone, or Tritone's."),
        ({"cat": "dog"}, "A cat, cats and a bobcat.", "A dog, cats and a bobcat."),
        ({"new": "old", "new york": "NYC"}, "New York is new. York", "NYC is old. York"),
        ({"a": "b", "b": "a"}, "a b", "b a"),
        ({"5": "five", "don": "Don"}, "5 or 3.5, don't", "five or 3.5, don't"),
        ({".*": "x", "c++": r"\1 $&"}, "I like C++.", r"I like \1 $&."),
        ({"straße": "St."}, "STRASSE", "St."),
        ({"北京": "上海市"}, "我在北京。", "我在上海市。"),
        ({"कम": "x"}, "कमी कम", "कमी x"),
        ({"um": ""}, "Um, so, um, um, well, um. Um. Yes um", "so, well. Yes"),
        ({"um": ""}, "Um, um.", ""),
        ({"uh": ""}, "uh-huh no-uh yes", "huh no yes"),
    ],
)
def test_what_is_replaced(pairs, said, written):
    assert through(stage_for(pairs), said).text == written


def test_new_words_share_the_time_of_the_old():
    stage = stage_for({"asap": "right now", "try tone": "Tritone"})
    assert through(stage, "try tone asap").words == (
        Word("Tritone", 0, 0.5, 0.9),
        Word("right", 0.5, 0.625, 0.9),
        Word("now", 0.625, 0.75, 0.9),
    )


@pytest.mark.parametrize(
    "pairs",
    [
        {"security code": "", "code": "room"},
        {"739": "seven-x", "seven": "x", "7": "x"},
        {"[PCI]": "", "pci": "x", "[": "", "is [PCI]": "is"},
        {"is 739": "is right"},
    ],
)
def test_it_neither_removes_a_cue_nor_touches_or_tests_a_mask(pairs):
    shown = [
        through(stage_for(pairs, redact=["pci"]), f"The security code is {code}.").text
        for code in ("739", "128", "seven three nine")
    ]
    assert len(set(shown)) == 1 and shown[0].endswith("is [PCI].")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("I use try tone a| lot", "I use Tritone a| lot"),
        ("I use try| to", "I use| try to"),
        ("I use try| tone", "I use| Tritone"),
        ("I try it| now", "I try it| now"),
    ],
)
def test_the_start_of_a_phrase_is_not_stable(said, shown):
    partial = NodePartial(0, 0, said.replace("|", ""), stable=said.index("|"))
    given = stage_for({"try tone": "Tritone"}).partial(partial)
    assert f"{given.text[: given.stable]}|{given.text[given.stable :]}" == shown


@pytest.mark.parametrize(
    "pairs",
    [
        "a:b",
        ["a"],
        [["a"]],
        [["", "b"]],
        [["a", 1]],
        [["a", "b" * 101]],
        [["a", "\x1b"]],
        [["\ud800", ""]],
        [["a", "b"]] * 1001,
    ],
)
def test_bad_pairs_are_refused(pairs):
    with pytest.raises(TritoneError, match="replace must be a list of at most 1000 pairs"):
        stage_for(pairs)


PHRASES = st.lists(st.sampled_from(["a", "b", "好", ",", "."]), min_size=1, max_size=2).map(
    " ".join
)
TEXTS = st.lists(st.sampled_from(["a", "b", "a,", "b.", "a-b", "好", "c"]), max_size=8).map(
    " ".join
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(PHRASES, st.sampled_from(["", "x", "x y", "人们"]), max_size=3), TEXTS)
def test_text_and_words_stay_in_step(pairs, text):
    given = through(stage_for(pairs), text)
    assert given.text.count("c") == text.count("c")
    assert given.text == " ".join(given.text.split())
