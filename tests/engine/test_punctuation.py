import random
import re
from types import SimpleNamespace

import pytest
import sherpa_onnx

from tests.support.driver import MODELS, prepare
from tritone.engine.errors import SetupError
from tritone.engine.text import punctuation
from tritone.engine.text.formatter import Formatter
from tritone.engine.text.punctuation import Punctuator
from tritone.engine.text.words import Word, join_words
from tritone.engine.types import Build

PUNCTUATION = SimpleNamespace(detection=punctuation, preparation=punctuation)

CHINESE = list("的是不了在人有我他这中大来上国到说们为子和你地出道也猫狗")
ENGLISH = [" the", " and", " of", " to", " in", " it", " was", " you", " i", " zebra"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return prepare(PUNCTUATION, MODELS / "punctuation", tmp_path_factory.mktemp("punctuation"))


@pytest.fixture(scope="module")
def formatter(folder):
    return Formatter(Punctuator(folder))


def timed(texts):
    return [Word(text, float(at), at + 0.5, 0.8) for at, text in enumerate(texts)]


def some(choices, count, seed=0):
    return timed(random.Random(seed).choices(choices, k=count))


def test_marks_fall_where_sherpa_onnx_puts_them(formatter):
    graph = str(MODELS / "punctuation" / "model.onnx")
    reference = sherpa_onnx.OfflinePunctuation(
        sherpa_onnx.OfflinePunctuationConfig(sherpa_onnx.OfflinePunctuationModelConfig(graph))
    )
    seen, whole = set(), 0
    for count in [*range(1, 65), 199, 200, 201, 450]:
        words = formatter.format(
            [Word("我"), *some(CHINESE + ENGLISH, count, count)], None, False, False
        )
        ours = join_words(formatter.format(words, None, False, True)).replace(" ", "")
        theirs = reference.add_punctuation(join_words(words)).replace(" ", "")
        assert ours.startswith(theirs)  # it can drop the words behind its last window's sentence
        assert re.sub("[，。？、]", "", ours) == join_words(words).replace(" ", "")
        seen |= set(ours)
        whole += ours == theirs
    assert seen >= set("，。？、")
    assert whole > 60


def test_a_sentence_that_never_ends_is_cut_at_its_last_comma():
    window = ["_"] * 200
    window[50] = window[120] = "，"
    assert punctuation._whole_sentences(window[:199]) == []
    assert punctuation._whole_sentences(window) == [*window[:120], "。"]


@pytest.mark.parametrize("choices", [CHINESE, ENGLISH, CHINESE + ENGLISH])
def test_words_keep_their_times(formatter, choices):
    before = some(choices, 80)
    after = formatter.format(before, None, False, True)
    assert [(word.start, word.end, word.confidence) for word in after] == [
        (word.start, word.end, word.confidence) for word in before
    ]
    bare = [word.text.strip(" ，。？、,.?").lower() for word in after]
    assert bare == [word.text.strip() for word in before]
    assert after[-1].text[-1] in "。？.?"


def test_english_gets_its_own_marks_and_capitals(formatter):
    text = join_words(formatter.format(some(ENGLISH, 200), "en", False, True))
    assert text.isascii()
    assert re.search(r"[.?] [A-Z]", text)
    assert not re.search(r"(^|[.?] )[a-z]|\bi\b|[,.?]\w", text)


def test_numbers_are_written_after_the_marks_are_set(formatter):
    words = formatter.format(timed(["花", "了", "一", "百", "元"]), "zh-TW", True, True)
    assert re.fullmatch("¥100[。？]", words[-1].text)
    assert (words[-1].start, words[-1].end) == (2, 4.5)


def test_what_needs_no_marks_gets_none(folder, formatter):
    words = some(CHINESE, 30)
    marked = timed(["好，", *"我们来了"])
    assert formatter.format(words, "zh", False, final=False) == words
    assert formatter.format(words, "ja", False, True) == words
    assert formatter.format(marked, "zh", False, True) == marked
    assert formatter.format([], "zh", True, True) == []
    assert Formatter().format(words, "zh", False, True) == words


def test_the_int8_graph_is_chosen_by_precision_or_for_want_of_another():
    both = ["model.int8.onnx", "model.onnx", "tokens.json"]
    assert punctuation.choose_files(both, Build("int8")) == ["model.int8.onnx"]
    assert punctuation.choose_files(both, Build("fp32")) == ["model.onnx"]
    assert punctuation.choose_files(both[:1], Build("fp32")) == ["model.int8.onnx"]


@pytest.mark.parametrize(
    ("source", "message"), [("paraformer", "not a CT-Transformer"), ("zipformer", "has neither")]
)
def test_another_kind_of_model_is_refused(source, message, tmp_path):
    with pytest.raises(SetupError, match=message):
        prepare(PUNCTUATION, MODELS / source, tmp_path)


@pytest.mark.parametrize("final", [False, True])
def test_a_model_that_writes_in_capitals_gets_ordinary_case(formatter, final):
    words = [" HELLO", " I", " AM", " HERE"]
    shouted, spoken = (timed(list(map(case, words))) for case in (str.upper, str.lower))
    assert formatter.format(shouted, "en", False, final) == formatter.format(
        spoken, "en", False, final
    )
    assert Formatter().format(shouted, "en", False, final) == shouted
