"""What the stages know of a non-streaming Paraformer without its networks."""

from collections.abc import Sequence
from pathlib import Path

from tritone.engine.families.funasr.front_end import SYMBOLS, filterbank, read_metadata
from tritone.engine.families.interface import Traits
from tritone.engine.text.symbols import Symbols, read_symbols

GRAPH = "model.onnx"
END = "</s>"
_JOINS_NEXT = "@@"


def traits(folder: Path) -> Traits:
    return Traits(filterbank(read_metadata(folder)))


class Pieces:
    """Chinese characters and English words. A piece that ends in @@ joins the next."""

    def __init__(self, folder: Path) -> None:
        symbols = read_symbols(folder / SYMBOLS)
        self._joins = [symbol.endswith(_JOINS_NEXT) for symbol in symbols]
        self._bare = Symbols([symbol.removesuffix(_JOINS_NEXT) for symbol in symbols])

    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        pieces = []
        after_english = joined = False
        for index, piece in zip(ids, self._bare.pieces(ids), strict=True):
            if piece:
                spaced = not joined if piece.isascii() else after_english
                after_english, joined = piece.isascii(), self._joins[index]
                piece = b" " * spaced + piece
            pieces.append(piece)
        return pieces


vocabulary = Pieces
