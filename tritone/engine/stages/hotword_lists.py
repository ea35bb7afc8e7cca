"""Has long lists of hotwords tokenized on a thread of their own, away from the shared batch."""

import threading
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from tritone.engine.families.interface import Model
from tritone_common.protocol.hotwords import Hotword
from tritone_common.protocol.options import Options

_RECENT_LISTS = 16  # kept after their streams have ended


class HotwordList:
    """One list for one model. While this lives, the model opens streams with that list at once."""

    def __init__(self, model: Model[Any], options: Options) -> None:
        self._model, self._options = model, options
        self.done = threading.Event()

    def tokenize(self) -> None:
        with suppress(Exception):  # each stream gets the error when it is opened itself
            self._holds_the_graph = self._model.open(self._options)
        self.done.set()


class HotwordLists:
    """One list is tokenized at a time. One that nobody wants any more loses its turn."""

    def __init__(self) -> None:
        self._wanted = weakref.WeakValueDictionary[tuple[int, tuple[Hotword, ...]], HotwordList]()
        self._recent = deque[HotwordList](maxlen=_RECENT_LISTS)
        self._thread = ThreadPoolExecutor(1, "hotwords")

    def begin(self, model: Model[Any], options: Options) -> HotwordList:
        key = id(model), options.hotwords
        if not (hotwords := self._wanted.get(key)):
            self._wanted[key] = hotwords = HotwordList(model, options)
            self._thread.submit(_tokenize_if_wanted, weakref.ref(hotwords))
        if hotwords in self._recent:
            self._recent.remove(hotwords)
        self._recent.append(hotwords)
        return hotwords


def _tokenize_if_wanted(reference: "weakref.ref[HotwordList]") -> None:
    if hotwords := reference():
        hotwords.tokenize()
