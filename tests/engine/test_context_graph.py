import pytest

from tritone.engine.decoding.context_graph import NO_MATCH, ContextGraph, at_stake


def walk(phrases, text):
    graph = ContextGraph((phrase.encode(), bonus) for phrase, bonus in phrases.items())
    match, gains = NO_MATCH, []
    for token in text.encode():
        gain, match = graph.step(match, token)
        gains.append(gain)
    return gains, at_stake(match)


@pytest.mark.parametrize(
    ("phrases", "text", "gains", "unfinished"),
    [
        ({"abc": 1}, "abcab", [1, 1, 1, 1, 1], 2),  # a whole match is kept
        ({"abc": 1}, "abx", [1, 1, -2], 0),  # a broken one is given back
        ({"aab": 1}, "aaab", [1, 1, 0, 1], 0),  # and its end may begin another
        ({"abcd": 1, "bc": 3}, "abc", [1, 1, 4], 0),  # a phrase inside another
        ({"ab": 1, "ac": 2}, "ab", [2, 1], 0),  # a shared prefix earns the larger bonus
        ({"": 1}, "a", [0], 0),
    ],
)
def test_gains(phrases, text, gains, unfinished):
    assert walk(phrases, text) == (gains, unfinished)
