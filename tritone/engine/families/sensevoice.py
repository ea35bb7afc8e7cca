"""FunASR's SenseVoice: greedy CTC over a segment, behind four tags that describe it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from tritone.engine.audio import Floats
from tritone.engine.errors import SetupError
from tritone.engine.families import funasr
from tritone.engine.families.seam import Build, Hypothesis, Token, Traits
from tritone.engine.families.whole_segments import Segment, WholeSegments
from tritone.engine.options import Options
from tritone.engine.runtime import Array, Runtime
from tritone.engine.symbols import Symbols, read_symbols

Queries = tuple[int, int]  # the ids that ask for a language and for numbers as words or digits

_GRAPH = "model.onnx"
_TAGS = 4  # language, emotion, event and normalisation


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    return funasr.choose_graphs(names, ["model"])


def recognises(files: Sequence[Path]) -> bool:
    return funasr.published_metadata(files[0]).get("model_type") == "sense_voice_ctc"


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    graph, symbols = files
    model = funasr.read_graph(graph)
    metadata = funasr.metadata_of(model)
    if len(model.graph.input) != 4 or not {"lang_auto", "with_itn", "without_itn"} <= set(metadata):
        raise SetupError(f"{graph} is a SenseVoice without tags (Nano), which is not supported")
    funasr.write_description(metadata, symbols, target)
    funasr.keep_best(model)
    funasr.write_graph(model, target / _GRAPH, build, report)


def traits(folder: Path) -> Traits:
    metadata = funasr.read_metadata(folder)
    # It punctuates only together with `itn`, so a punctuation model still has work to do.
    return Traits(
        funasr.filterbank(metadata), languages=_languages(metadata), honours=frozenset({"itn"})
    )


def vocabulary(folder: Path) -> Symbols:
    return Symbols(read_symbols(folder / funasr.SYMBOLS))


def _languages(metadata: funasr.Metadata) -> frozenset[str]:
    named = frozenset(key.removeprefix("lang_") for key in metadata if key.startswith("lang_"))
    return named - {"auto", "nospeech"}


class SenseVoice(WholeSegments[Queries]):
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        self._session = runtime.session(folder / _GRAPH)
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._metadata = funasr.read_metadata(folder)
        self._front_end = funasr.FrontEnd.of(self._metadata)
        self._languages = _languages(self._metadata)
        self._symbols = read_symbols(folder / funasr.SYMBOLS)
        self._blank = int(self._metadata.get("blank_id", 0))

    def context(self, options: Options) -> Queries:
        language = options.spoken_language if options.spoken_language in self._languages else "auto"
        numbers = "with_itn" if options.itn else "without_itn"
        return int(self._metadata[f"lang_{language}"]), int(self._metadata[numbers])

    def read(self, segments: Sequence[Segment[Queries]]) -> list[Hypothesis]:
        rows = [self._front_end.segment_rows(segment.frames) for segment in segments]
        found = {}
        for batch, padded, lengths in funasr.batches(rows, self._runtime):
            queries = np.array([segments[index].context for index in batch], np.int32).T.copy()
            feeds = dict(zip(self._inputs, (padded, lengths, *queries), strict=True))
            ids, logprobs, *_ = self._session.run(None, feeds)
            for row, index in enumerate(batch):
                stop = _TAGS + lengths[row]
                found[index] = self._hypothesis(ids[row, :stop, 0], logprobs[row, :stop, 0])
        return [found[index] for index in range(len(segments))]

    def _hypothesis(self, ids: Array, logprobs: Floats) -> Hypothesis:
        language, emotion, event, _ = (self._symbols[index].strip("<|>") for index in ids[:_TAGS])
        ids, logprobs = ids[_TAGS:], logprobs[_TAGS:]
        changes = np.flatnonzero(np.diff(ids, prepend=-1, append=-1)).tolist()
        seconds = self._front_end.row_seconds
        tokens = [
            Token(
                int(ids[first]), first * seconds, stop * seconds, float(logprobs[first:stop].max())
            )
            for first, stop in pairwise(changes)
            if ids[first] != self._blank
        ]
        tags = {"emotion": emotion, "event": event}
        return Hypothesis(tokens, language if language in self._languages else None, tags)


load = SenseVoice
