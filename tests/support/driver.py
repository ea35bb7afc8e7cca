"""Drives a model family through its seam, as the three stages would."""

from functools import cache
from itertools import zip_longest

import numpy as np

from tests.support.servers import MODELS as MODELS
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.audio.stretches import find_stretches
from tritone.engine.audio.vad import WINDOW, Silero, Vad
from tritone.engine.families import Family
from tritone.engine.families.interface import Step
from tritone.engine.runtime import Runtime
from tritone.engine.text.words import group_words, join_words
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model, prepare_vad
from tritone.node.models.sources import Folder
from tritone_common.protocol.options import LIVE, Options, Scope

DEFAULTS = Options()
MAX_STREAMS = 8
SMALL = Runtime(max_streams=MAX_STREAMS, max_batch_size=4)


def parse(parameters):
    return LIVE.changed(parameters, Scope.TRITON)


@cache
def silero():
    return Silero(prepare_vad(None))


def speech_in(audio):
    windows = audio[: len(audio) // WINDOW * WINDOW].reshape(-1, WINDOW)
    return find_stretches(Vad(silero()).speech_probabilities(windows) if len(windows) else [], 0)


def prepare(family, source, target, precision="fp32"):
    build = Build(precision)
    names = family.detection.choose_files(Folder(source).list_files(), build)
    family.preparation.prepare(
        [source / name for name in names], target, build, lambda message: None
    )
    return target


class Driver:
    def __init__(self, family, folder, runtime=SMALL):
        self.folder = folder
        self.traits = family.description.traits(folder)
        self.vocabulary = family.description.vocabulary(folder)
        self.model = family.loading.load(folder, runtime)

    @classmethod
    def of(cls, model, precision="fp32", for_gpu=False):
        """For a folder or a hub id, prepared as a node would."""
        folder = prepare_model(str(model), Build(precision, for_gpu=for_gpu)).folder
        return cls(Family.of(folder), folder)

    def steps(self, state, audio, cuts=(), partial=False):
        """The steps of one segment, whose audio is cut at the given samples."""
        frames = FrameStream(self.traits.filterbank)
        *early, last = np.split(audio, cuts)
        speech = speech_in(audio)
        steps = [
            Step(state, frames.push(each, False), False, partial, None, speech) for each in early
        ]
        return [*steps, Step(state, frames.push(last, True), True, speech=speech)]

    def together(self, clips, options=DEFAULTS, packet=None):
        """Each clip's final, as a stream of its own. All advance in the same calls."""
        states = [self.model.open(options) for _ in clips]
        streams = [
            self.steps(state, clip, range(packet, len(clip), packet) if packet else ())
            for state, clip in zip(states, clips, strict=True)
        ]
        finals = {}
        for turn in zip_longest(*streams):
            steps = [step for step in turn if step]
            for step, answer in zip(steps, self.model.advance(steps), strict=True):
                finals[id(step.state)] = answer
        for state in states:
            self.model.close(state)
        return [finals[id(state)] for state in states]

    def alone(self, clip, options=DEFAULTS):
        return self.together([clip], options)[0]

    def text(self, hypothesis):
        pieces = self.vocabulary.pieces([token.id for token in hypothesis.tokens])
        return join_words(group_words(hypothesis.tokens, pieces))
