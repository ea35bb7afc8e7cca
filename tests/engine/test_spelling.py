"""What a search may write: alphabets, unknown characters, hotwords and stutters."""

import numpy as np
import pytest

from tritone.engine.decoding.context_graph import ContextGraph
from tritone.engine.decoding.scripts import ScriptFilter, looks_foreign
from tritone.engine.families.fastconformer.extra_words import ends_in_doubt, without_stutter
from tritone.engine.families.fastconformer.vocabulary import Vocabulary
from tritone.engine.text.spoken_hotwords import SymbolWriter, unspellable
from tritone.engine.text.words import Word, join_words
from tritone.engine.types import Token
from tritone_common.protocol.hotwords import clean_hotwords

SYMBOLS = ["<unk>", "▁six", "▁да", "▁", "0", "ty", "▁φίλο", ".", "<blank>"]
UNKNOWN, SIX, DA, SPACE, ZERO, TY, FILO, STOP, BLANK = range(len(SYMBOLS))


@pytest.mark.parametrize(
    ("language", "scores", "chosen"),
    [
        ("en", {DA: -0.5, BLANK: -1, ZERO: -2, SIX: -3}, SIX),
        ("ru", {SIX: 0, ZERO: -6, BLANK: -6, DA: -14}, SIX),  # it really is English
        ("en", {BLANK: -0.5, DA: -1}, BLANK),
        (None, {DA: -0.5, SIX: -1}, DA),
        (None, {UNKNOWN: -0.5, BLANK: -1, SIX: -2}, SIX),
        ("ru", {UNKNOWN: 0, DA: -3}, UNKNOWN),
    ],
)
def test_a_token_that_cannot_be_right_gives_way_only_to_likely_letters(language, scores, chosen):
    row = np.full((1, len(SYMBOLS)), -30, np.float32)
    row[0, list(scores)] = list(scores.values())
    assert ScriptFilter(SYMBOLS).apply(row, [language]).argmax() == chosen


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("¿cuál es", "en", True),
        ("¿Que", "de", True),
        ("¿cuál es", "es", False),
        ("schön", "de", False),
        ("да", "de", True),
        ("да", None, False),
        ("it’s $5", "en-GB", False),
    ],
)
def test_foreign_characters(text, language, expected):
    assert looks_foreign(text, language) == expected


@pytest.mark.parametrize(
    ("ids", "text"),
    [([DA, UNKNOWN], " даё"), ([FILO, UNKNOWN, SIX], " φίλος six"), ([SIX, UNKNOWN], " six\ufffd")],
)
def test_an_unknown_character_is_never_erased(ids, text):
    assert b"".join(Vocabulary(SYMBOLS).pieces(ids)).decode() == text


def tokens_of(timed, logprob=0.0):
    tokens = [Token(id, frame * 0.08, (frame + 1) * 0.08, logprob) for id, frame in timed]
    return tokens, Vocabulary(SYMBOLS).pieces([each.id for each in tokens])


@pytest.mark.parametrize(
    ("timed", "text"),
    [
        ([(SIX, 0), *[(SIX, 4)] * 10, (SIX, 5), (STOP, 7)], " six six."),
        ([(SIX, 0), (SIX, 3), (SIX, 6)], " six six six"),
        ([(SIX, 0), (SPACE, 2), *[(ZERO, 2)] * 10], " six 0"),
        ([(SPACE, 2), *[(ZERO, 2)] * 6], " 000000"),
        ([], ""),
    ],
)
def test_a_word_is_not_repeated_on_one_frame(timed, text):
    kept = without_stutter(*tokens_of(timed))
    assert b"".join(Vocabulary(SYMBOLS).pieces([each.id for each in kept])).decode() == text


def test_only_an_unlikely_last_word_without_a_mark_is_doubted():
    said = [(SIX, 0), (DA, 5)]
    assert ends_in_doubt(*tokens_of(said, -1.5))
    assert not ends_in_doubt(*tokens_of(said, -0.2))
    assert not ends_in_doubt(*tokens_of([*said, (STOP, 9)], -1.5))


def test_a_capped_hotword_wins_a_close_call_but_gains_nothing_by_its_length():
    graph = ContextGraph([([1, 2], 3.0), ([3, 4, 5], 3.0)], is_capped=True)

    def score(ids, logprobs):
        tokens = [Token(id, logprob=each) for id, each in zip(ids, logprobs, strict=True)]
        return sum(logprobs) + graph.earned_by(tokens)

    assert score([1, 2], [-4.4, -0.1]) > -0.2
    assert score([3, 4, 5], [-6.6, -2.7, 0]) < -0.2
    assert score([3, 4, 5], [-0.1, 0, 0]) == pytest.approx(score([1, 2], [-0.1, 0]))


def test_a_hotword_with_symbols_is_written_for_its_spoken_form():
    writer = SymbolWriter(clean_hotwords(["C#", "AT&T", "T-Mobile"]))
    said = "From a T and T, to T mobile in C sharp. Sharp and C".split()  # noqa: SIM905
    words = writer.write([Word(f" {each}", n, n + 1) for n, each in enumerate(said)])
    assert join_words(words) == "From AT&T, to T mobile in C#. Sharp and C"
    assert (words[1].start, words[1].end) == (1, 5)


def test_hotwords_that_cannot_be_spelled_are_named():
    hotwords, lacks = clean_hotwords(["C++", "北京", "plain"]), lambda each: each not in "Cplusain"
    assert unspellable(hotwords, lacks, "en") == ["北京"]
    assert unspellable(hotwords, lacks, "de") == ["C++", "北京"]
