"""The engine's stages in this process, with no Triton."""

import json
from functools import cache

from msgspec.structs import replace

from tests.support.driver import Driver, parse, silero
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.families import Family
from tritone.engine.runtime import Runtime
from tritone.engine.stages.detokenizer import Detokenizer
from tritone.engine.stages.features import Features
from tritone.engine.stages.messages import Envelope, Segments
from tritone.engine.stages.recognizer import Recognizer
from tritone.engine.stages.served import Served, ServedModel
from tritone.engine.text.formatter import Formatter
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model


class Loaded(Driver):
    def __init__(self, source, build=Build()):  # noqa: B008
        folder = prepare_model(str(source), build).folder
        super().__init__(Family.of(folder), folder, Runtime())

    def frames(self, samples):
        return FrameStream(self.traits.filterbank).push(samples, last=True)

    def read(self, samples, **options):
        return self.alone(samples, parse(options))


load = cache(Loaded)


class Pipeline:
    """All three stages, on a clock that moves only when `now` is set."""

    def __init__(self, loaded, max_streams=8, end_of_turn=None):
        self.now = 1.0
        traits, clock = loaded.traits, lambda: self.now
        served = Served(
            ServedModel.of("model", traits, has_turn_model=bool(end_of_turn)), None, max_streams
        )
        self.features = Features({None: traits}, silero(), served, clock, end_of_turn)
        runtime = Runtime(max_streams=max_streams + 1 + Runtime.max_batch_size)
        self.recognizer = Recognizer({None: (loaded.model, traits)}, runtime, clock)
        self.detokenizer = Detokenizer({None: (loaded.vocabulary, Formatter())}, clock)

    def process(self, *chunks):
        """Clips are waited for, as `offline_asr` does."""
        messages = [
            replace(each, clip=Envelope(id, True, False)) if each.envelope.stream is None else each
            for id, each in enumerate(self.features.process(chunks))
        ]
        answers = self.recognizer.process(messages)
        for id in (each.clip.stream for each in messages if each.clip):
            while answers[id].result.credit.poll_after is not None:
                self.run_queues()
                answers[id] = self.ask_about(id)
            self.ask_about(id, end=True)
        return self.detokenizer.process(answers)

    def ask_about(self, clip, end=False):
        poll = Segments(Envelope(None), clip=Envelope(clip, False, end))
        return self.recognizer.process([poll])[0]

    def result(self, chunk):
        [reply] = self.process(chunk)
        assert reply.error is None
        return json.loads(reply.result)

    def run_queues(self):
        """Do what the scheduler's threads would."""
        for queue in self.recognizer.scheduler.queues.values():
            while (wait := queue.run()) is not None:
                self.now += wait
