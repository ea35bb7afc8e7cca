"""What the tests run in the process that has the stand-ins."""

from dataclasses import replace

import numpy as np

from tests.support.audio import RATE, read
from tests.support.cuda import twins
from tests.support.cuda.libraries import counts
from tests.support.driver import SMALL, Driver, parse
from tritone.engine.families import Family
from tritone.engine.families.fastconformer import extra_words
from tritone.engine.onnx_tools.builder import Graph
from tritone.engine.runtime.fixed import FixedNetwork
from tritone.engine.stages.recognizer import Loaded, Recognizer

GPU = replace(SMALL, gpu=0, max_batch_size=8)
_CLIP = read()
# With no speech marked, no family reads a part of a segment again.
_ONCE = parse({"vad": False, "language": "en"})


def serve(folder, runtime):
    """Load and warm up as a node does. Returns each network's trace, for each kind of load."""
    twins.traces.clear()
    # Random weights doubt every ending, and Parakeet reads each such one again by itself.
    extra_words.ends_in_doubt = lambda tokens, pieces: False
    driver = Driver(Family.of(folder), folder, runtime)
    Recognizer({None: Loaded(driver.model, driver.traits)}, runtime).warm_up()
    networks = dict(twins.traces)

    def hear(*batches):
        for trace in networks.values():
            trace.runs, trace.calls = [], []
        for clips in batches:
            assert all(each.tokens for each in _finals(driver, clips))
        return {name: replace(trace) for name, trace in networks.items()}

    unlike = [[_part(n, 2.6 + 0.6 * size + 0.2 * n) for n in range(size)] for size in (1, 2, 3, 4)]
    batch = [_part(n, 3) for n in range(4)]
    first_met = hear(*unlike, [np.tile(_CLIP, 2)], batch, batch[:1])
    return {"first met": first_met, "one": hear(batch[:1]), "four": hear(batch)}


def _part(number, seconds):
    return _CLIP[number * RATE // 10 :][: int(seconds * RATE)]


def _finals(driver, clips):
    """A streaming model gets half a second at a time."""
    states = [driver.model.open(_ONCE) for _ in clips]
    streams = [
        driver.steps(state, clip, range(RATE // 2, min(map(len, clips)), RATE // 2))
        for state, clip in zip(states, clips, strict=True)
    ]
    for steps in zip(*streams, strict=True):
        finals = driver.model.advance([replace(step, speech=()) for step in steps])
    for state in states:
        driver.model.close(state)
    return finals


def convolve_in_many_shapes(shapes):
    """Returns the counts of making that many shapes, and those of then running the first again."""
    graph = Graph()
    y = graph.op("Conv", graph.input("x", np.float32, [1, 1, "T"]), np.ones((1, 1, 3), np.float32))
    model = graph.model({"y": y}).SerializeToString()
    network = FixedNetwork(replace(GPU, fixed_shapes=True), model)

    def run(*lengths):
        before = counts()
        for length in lengths:
            [sums] = network.fetch({"x": np.ones((1, 1, length), np.float32)})
            assert sums.tolist() == [[[3] * (length - 2)]]
        return counts() - before

    return run(*range(3, 3 + shapes)), run(3)
