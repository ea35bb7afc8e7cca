"""What the stages know of a SenseVoice model without its networks."""

from pathlib import Path

from tritone.engine.families.funasr.front_end import SYMBOLS, Metadata, filterbank, read_metadata
from tritone.engine.families.interface import Traits
from tritone.engine.text.symbols import Symbols, read_symbols

GRAPH = "model.onnx"


def traits(folder: Path) -> Traits:
    metadata = read_metadata(folder)
    # It punctuates only together with `itn`, so a punctuation model still has work to do.
    return Traits(
        filterbank(metadata), languages=languages_of(metadata), supported_options=frozenset({"itn"})
    )


def vocabulary(folder: Path) -> Symbols:
    return Symbols(read_symbols(folder / SYMBOLS))


def languages_of(metadata: Metadata) -> frozenset[str]:
    named = frozenset(key.removeprefix("lang_") for key in metadata if key.startswith("lang_"))
    return named - {"auto", "nospeech"}
