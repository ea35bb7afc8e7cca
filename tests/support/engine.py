"""The engine's stages in this process, with no Triton."""

import json
from functools import cache

from tritone.engine.families import family_of
from tritone.engine.families.seam import Build, Step
from tritone.engine.filterbank import FrameStream
from tritone.engine.formatting import Formatter
from tritone.engine.options import Options
from tritone.engine.runtime import Runtime
from tritone.engine.stages.detokenizer import Detokenizer
from tritone.engine.stages.features import Features
from tritone.engine.stages.offer import ModelOffer, Offer
from tritone.engine.stages.recognizer import Recognizer
from tritone.engine.voice import Silero
from tritone.engine.words import group_words, join_words
from tritone.node.prepare import prepare_model, prepare_voice_detector


class Loaded:
    def __init__(self, source, build=Build()):  # noqa: B008
        prepared = prepare_model(str(source), build)
        family = family_of(prepared.folder)
        self.traits = prepared.traits
        self.vocabulary = family.vocabulary(prepared.folder)
        self.model = family.load(prepared.folder, Runtime())

    def frames(self, samples):
        return FrameStream(self.traits.filterbank).push(samples, last=True)

    def read(self, samples, **options):
        state = self.model.open(Options.parse(options))
        [hypothesis] = self.model.advance([Step(state, self.frames(samples), last=True)])
        self.model.close(state)
        return hypothesis

    def text(self, hypothesis):
        pieces = self.vocabulary.pieces([token.id for token in hypothesis.tokens])
        return join_words(group_words(hypothesis.tokens, pieces))


load = cache(Loaded)


class Pipeline:
    """All three stages, on a clock that moves only when `now` is set."""

    def __init__(self, loaded, max_streams=8):
        self.now = 1.0
        traits, clock = loaded.traits, lambda: self.now
        offer = Offer(ModelOffer.of("model", traits), None, max_streams)
        self.features = Features(traits, Silero(prepare_voice_detector(None)), offer, clock)
        runtime = Runtime(max_streams=max_streams + 1)
        self.recognizer = Recognizer(loaded.model, traits, runtime, clock)
        self.detokenizer = Detokenizer(loaded.vocabulary, Formatter(None, True), clock)

    def process(self, *chunks):
        return self.detokenizer.process(self.recognizer.process(self.features.process(chunks)))

    def result(self, chunk):
        [reply] = self.process(chunk)
        assert reply.error is None
        return json.loads(reply.result)
