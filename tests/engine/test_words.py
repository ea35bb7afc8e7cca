import math

import pytest

from tritone.engine.text.words import Word, group_words, join_words
from tritone.engine.types import Token


def words(*pieces):
    tokens = [Token(0, index, index + 1, math.log(0.5)) for index in range(len(pieces))]
    return group_words(tokens, [p if isinstance(p, bytes) else p.encode() for p in pieces])


def test_a_word_spans_its_tokens_but_not_the_pause_of_its_punctuation():
    assert words(" Tri", "tone", ",", " hi") == [
        Word(" Tritone,", 0, 2, 0.5),
        Word(" hi", 3, 4, 0.5),
    ]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["你好", "，", "世", "界"], ["你好，", "世", "界"]),
        (["用", "i", "Phone", "吗"], ["用", "iPhone", "吗"]),
        ([b"\xe4\xbd", b"\xa0", b"\xe5\xa5"], ["你"]),
        ([" ", "3", ".", "5", " it", "'s"], [" 3.5", " it's"]),
        ([b"", " "], []),
    ],
)
def test_where_words_begin(pieces, expected):
    assert [word.text for word in words(*pieces)] == expected


def test_joined_words_keep_their_own_spacing():
    assert join_words(words(" one", " two", "三")) == "one two三"
