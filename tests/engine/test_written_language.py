import pytest

from tritone.engine.text.written_language import by_sentence
from tritone.engine.types import Token

ENGLISH = "The weather will be much better at the end of the week."
GERMAN = "Das Wetter wird am Ende der Woche viel besser sein."


@pytest.mark.parametrize(
    ("text", "before", "runs"),
    [
        (ENGLISH, None, [(0, "en")]),
        (f"{ENGLISH} Ja. {GERMAN}", None, [(0, "en"), (13, "de")]),
        (GERMAN, "xx", [(0, "de")]),
        ("No.", "de", []),
        ("El tiempo será mucho mejor al final de la semana.", None, []),  # the model lacks it
    ],
)
def test_each_sentence_that_is_long_enough_tells_its_language(text, before, runs):
    pieces = [f" {word}".encode() for word in text.split()]
    tokens = [Token(0, index, index + 1) for index in range(len(pieces))]
    found = by_sentence(tokens, pieces, {"en", "de", "xx"}, before)
    assert [(each.token, each.language) for each in found] == runs
