"""CPU time of streaming Paraformer in Tritone's engine and in sherpa-onnx: int8, one thread.

Both compute features and decode the same audio in 600 ms packets, with no server around them.
The folder is sherpa-onnx's, or that of `scripts/build_funasr.py --full-size`.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import sherpa_onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

from tritone.engine.audio import SAMPLE_RATE, Samples
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.families import Family
from tritone.engine.families.interface import Step
from tritone.engine.families.paraformer_online import model as paraformer_online
from tritone.engine.runtime import Runtime
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model
from tritone_common.audio.files import read_audio
from tritone_common.protocol.options import Options

CLIP = Path(__file__).parents[1] / "examples/hello.flac"
PACKET, PACKETS = 9_600, 8
RUNS = 3

Turns = Sequence[Sequence[Samples]]  # a packet of each stream, again and again
Decoder = Callable[[Turns], int]  # returns the number of tokens


def tritone(source: Path) -> Decoder:
    folder = prepare_model(str(source), Build("int8")).folder
    model = paraformer_online.load(folder, Runtime())
    filterbank = Family("paraformer-online").description.traits(folder).filterbank

    def decode(turns: Turns) -> int:
        streams = [(model.open(Options()), FrameStream(filterbank)) for _ in turns[0]]
        for packets in turns:
            steps = [
                Step(state, frames.push(packet, last=False), last=False, partial=True)
                for (state, frames), packet in zip(streams, packets, strict=True)
            ]
            partials = model.advance(steps)
        for state, _ in streams:
            model.close(state)
        return sum(len(partial.tokens) for partial in partials if partial)

    return decode


def sherpa(source: Path) -> Decoder:
    with tempfile.TemporaryDirectory() as scratch:
        graphs = [f"{scratch}/{part}.onnx" for part in ("encoder", "decoder")]
        for graph in graphs:
            fp32 = source / Path(graph).name
            quantize_dynamic(fp32, graph, ["MatMul"], weight_type=QuantType.QInt8)
        recognizer = sherpa_onnx.OnlineRecognizer.from_paraformer(
            str(source / "tokens.txt"), *graphs, num_threads=1
        )

    def decode(turns: Turns) -> int:
        streams = [recognizer.create_stream() for _ in turns[0]]
        for packets in turns:
            for stream, packet in zip(streams, packets, strict=True):
                stream.accept_waveform(SAMPLE_RATE, packet)
            while ready := list(filter(recognizer.is_ready, streams)):
                recognizer.decode_streams(ready)
        return sum(len(recognizer.tokens(stream)) for stream in streams)

    return decode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    decoders = {"Tritone": tritone(folder), "sherpa-onnx": sherpa(folder)}
    clip = read_audio(CLIP)
    for count in (1, 4, 16):
        streams = [np.resize(np.roll(clip, 5_000 * n), (PACKETS, PACKET)) for n in range(count)]
        turns = list(zip(*streams, strict=True))
        seconds = count * (PACKETS - 1) * PACKET / SAMPLE_RATE  # the last packet fills no chunk
        for name, decode in decoders.items():
            costs = []
            for _ in range(RUNS):
                began = time.process_time()
                tokens = decode(turns)
                costs.append((time.process_time() - began) / seconds)
            print(
                f"{count:2} streams  {name:12} {statistics.median(costs):.3f} CPU s per audio s"
                f"  ({tokens / seconds:.1f} tokens a second)"
            )


if __name__ == "__main__":
    main()
