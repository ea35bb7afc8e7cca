"""Punctuation from FunASR's CT-Transformer, in sherpa-onnx's format."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tritone.engine.errors import SetupError
from tritone.engine.runtime import Runtime
from tritone.engine.text.chinese import has_han
from tritone.engine.text.words import Word, join_words
from tritone.engine.types import Build
from tritone_common.transcript.text import HAN

_GRAPH = "model.onnx"
_WINDOW_STEP = 20
_LONGEST_SENTENCE = 200
_NO_MARK, _COMMA, _FULL_STOP = "_", "，", "。"
_SENTENCE_ENDS = (_FULL_STOP, "？")
_NARROWED = str.maketrans("，。？、", ",.?,")

_UNIT = re.compile(f"[{HAN}]|[^\\s{HAN}]+")
_PUNCTUATED = re.compile(r"[，。？！、]|[,.?!](\s|$)")


def choose_files(names: Sequence[str], build: Build) -> list[str]:
    # One text is read at a time, so the folder's own int8 graph has no batch companions to mind.
    preferred = ["model.int8.onnx", _GRAPH][:: 1 if build.precision == "int8" else -1]
    return [name for name in preferred if name in names][:1]


def prepare(
    files: Sequence[Path], target: Path, build: Build, report: Callable[[str], None]
) -> None:
    if not files:
        raise SetupError("the punctuation model has neither model.onnx nor model.int8.onnx")
    report("Checking the punctuation model")
    shutil.copyfile(files[0], target / _GRAPH)
    try:
        Punctuator(target).punctuate([Word("hello")])
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise SetupError(
            f"{files[0]} is not a CT-Transformer punctuation model in sherpa-onnx's format"
        ) from error


class Punctuator:
    def __init__(self, folder: Path) -> None:
        self._session = Runtime().session(folder / _GRAPH)
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        metadata = self._session.get_modelmeta().custom_metadata_map
        self._ids = {unit: index for index, unit in enumerate(metadata["tokens"].split("|"))}
        self._unknown = self._ids[metadata["unk_symbol"]]
        self._marks: list[str] = [
            _NO_MARK if mark.startswith("<") else mark
            for mark in metadata["punctuations"].split("|")
        ]

    def punctuate(self, words: list[Word]) -> list[Word]:
        """Add each mark to the word before it. Text that has marks already is left alone."""
        text = join_words(words)
        if not text or _PUNCTUATED.search(text):
            return words
        units = [_UNIT.findall(word.text.lower()) for word in words]
        marks = self._mark([self._ids.get(unit, self._unknown) for own in units for unit in own])
        if marks[-1] not in _SENTENCE_ENDS:
            marks[-1] = _FULL_STOP
        following = iter(marks)
        marked = [
            replace(word, text=_insert(word.text, [next(following) for _ in own]))
            for word, own in zip(words, units, strict=True)
        ]
        return marked if has_han(text) else _as_english(marked)

    def _mark(self, ids: list[int]) -> list[str]:
        """The mark after each unit. The window grows until it holds a whole sentence."""
        settled: list[str] = []
        stop = 0
        while len(settled) < len(ids):
            stop = min(stop + _WINDOW_STEP, len(ids))
            window = self._predict(ids[len(settled) : stop])
            settled += _whole_sentences(window) or (window if stop == len(ids) else [])
        return settled

    def _predict(self, ids: list[int]) -> list[str]:
        tensors = np.array([ids], np.int32), np.array([len(ids)], np.int32)
        logits = self._session.run(None, dict(zip(self._inputs, tensors, strict=True)))[0]
        return [self._marks[best] for best in logits[0].argmax(axis=-1)]


def without_capitals(words: list[Word]) -> list[Word]:
    """English Zipformers write nothing but capitals. Among Chinese, they are mostly acronyms."""
    text = join_words(words)
    if not text.isupper() or has_han(text):
        return words
    return [replace(word, text=word.text.lower()) for word in words]


def _whole_sentences(window: list[str]) -> list[str]:
    inner = range(len(window) - 2, 0, -1)  # the model is unsure at the window's edges
    for index in inner:
        if window[index] in _SENTENCE_ENDS:
            return window[: index + 1]
    if len(window) >= _LONGEST_SENTENCE:
        for index in inner:
            if window[index] == _COMMA:
                return [*window[:index], _FULL_STOP]
    return []


def _insert(text: str, marks: list[str]) -> str:
    following = iter(marks)
    return _UNIT.sub(lambda unit: unit[0] + next(following).strip(_NO_MARK), text)


def _as_english(words: list[Word]) -> list[Word]:
    written = []
    opens_sentence = True
    for word in words:
        text = word.text.translate(_NARROWED)
        if opens_sentence or re.match(r" i\b", text):
            text = re.sub(r"\S", lambda letter: letter[0].upper(), text, count=1)
        opens_sentence = word.text.endswith(_SENTENCE_ENDS)
        written.append(replace(word, text=text))
    return written
