"""Has long lists of hotwords spelled on a thread of their own, away from the shared batch."""

import threading
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from tritone.engine.families.interface import Model
from tritone_common.protocol.hotwords import digest
from tritone_common.protocol.options import Options

RECENT_LISTS = 16  # kept after their streams have ended


class Spelling:
    """One list for one model. While this lives, the model opens streams with that list at once."""

    def __init__(self, model: Model[Any], options: Options) -> None:
        self._model, self._options = model, options
        self.done = threading.Event()

    def run(self) -> None:
        with suppress(Exception):  # each stream gets the error when it is opened itself
            self._holds_the_graph = self._model.open(self._options)
        self.done.set()


class Spellings:
    """One list is spelled at a time. One that nobody wants any more loses its turn."""

    def __init__(self) -> None:
        self._wanted = weakref.WeakValueDictionary[tuple[int, str], Spelling]()
        self._recent = deque[Spelling](maxlen=RECENT_LISTS)
        self._thread = ThreadPoolExecutor(1, "spelling")

    def begin(self, model: Model[Any], options: Options) -> Spelling:
        key = id(model), digest(options.hotwords)
        if not (spelling := self._wanted.get(key)):
            self._wanted[key] = spelling = Spelling(model, options)
            self._thread.submit(_run_if_wanted, weakref.ref(spelling))
        if spelling in self._recent:
            self._recent.remove(spelling)
        self._recent.append(spelling)
        return spelling


def _run_if_wanted(reference: "weakref.ref[Spelling]") -> None:
    if spelling := reference():
        spelling.run()
