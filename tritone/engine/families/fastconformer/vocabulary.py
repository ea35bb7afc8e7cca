"""A FastConformer's symbols, with what its `<unk>` stands for."""

from collections.abc import Sequence

from tritone.engine.decoding.scripts import UNKNOWN, scripts_in
from tritone.engine.text.symbols import Symbols

# The one common letter of each alphabet that Parakeet v3 lacks, and has learnt to call <unk>.
UNKNOWN_LETTERS = {"Cyrl": "ё", "Grek": "ς"}
MARKS = "-.,!?’'"  # a hotword is still spelled, without those that a model lacks


class Vocabulary(Symbols):
    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__(symbols)
        self._symbols = symbols

    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        """An unknown character that its neighbours do not explain is shown as U+FFFD."""
        pieces = super().pieces(ids)
        for index in (n for n, token in enumerate(ids) if self._symbols[token] == UNKNOWN):
            nearest = (ids[n] for n in (index - 1, index + 1, index - 2) if 0 <= n < len(ids))
            script = next(
                (min(own) for each in nearest if (own := scripts_in(self._symbols[each]))), ""
            )
            pieces[index] = UNKNOWN_LETTERS.get(script, "\ufffd").encode()
        return pieces
