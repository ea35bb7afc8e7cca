"""What a second gateway worker, features instance or detokenizer instance adds, on two cores.

    python -m perf.cost.scaling

Each gets work that keeps it, and little else, busy. The load and Triton share the same two cores,
so no figure can double.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

import msgspec
import numpy as np
import uvloop
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient

from perf.support.callers import TINY_TRANSDUCER, call, finals
from perf.support.processes import Server, tritone
from tritone.engine.audio.span import Span
from tritone.engine.stages.messages import Envelope, Hypotheses
from tritone.engine.types import Hypothesis, Token
from tritone_common.audio import SAMPLE_RATE
from tritone_common.protocol.options import Options
from tritone_common.session.triton import NodeSequence, Triton

Work = Callable[[Server], Awaitable[float]]  # does some, and returns its seconds of audio

_CALLERS, _SECONDS = 8, 6
_PIECE_SECONDS, _PIECES = 30, 5
_sequence_ids = itertools.count(1)


async def resample(server: Server) -> float:
    """Digital silence at 44.1 kHz, which never reaches the node."""
    async with call(server, sample_rate=44_100) as connection:
        for _ in range(_PIECES * _PIECE_SECONDS):
            await connection.send(bytes(2 * 44_100))
        await connection.send('{"type": "end"}')
        await finals(connection)
    return _PIECES * _PIECE_SECONDS


async def listen(server: Server) -> float:
    """Faint noise, which gets no further than the voice detector."""
    noise = np.tile(np.random.default_rng(0).normal(0, 0.001, SAMPLE_RATE), _PIECE_SECONDS)
    triton = Triton(server.said["grpc"])
    sequence, samples = NodeSequence(triton), noise.astype(np.float32)
    for index in range(_PIECES):
        await sequence.send(samples, start=None if index else Options(), end=index == _PIECES - 1)
    await triton.close()
    return _PIECES * _PIECE_SECONDS


async def write(server: Server) -> float:
    """Finals of four tokens a second, straight to the last stage."""
    tokens = [Token(3 + index % 100, index / 4) for index in range(4 * _PIECE_SECONDS)]
    stop, key = _PIECE_SECONDS * SAMPLE_RATE, next(_sequence_ids)
    segments = [(Span(0, 0, stop, 0, stop, "endpoint"), Hypothesis(tokens))] * 10 * _PIECES
    message = msgspec.msgpack.encode(Hypotheses(Envelope(key, options=Options()), segments))
    tensor = InferInput("HYPOTHESES", [1, 1], "BYTES")
    tensor.set_data_from_numpy(np.array([[message]], object))
    async with InferenceServerClient(server.said["grpc"]) as client:
        whole = {"sequence_id": key, "sequence_start": True, "sequence_end": True}
        await client.infer("asr_detokenizer", [tensor], **whole)
    return len(segments) * _PIECE_SECONDS


async def speed(server: Server, work: Work) -> float:
    began = time.monotonic()

    async def keep_at_it() -> float:
        done = 0.0
        while time.monotonic() < began + _SECONDS:
            done += await work(server)
        return done

    done = await asyncio.gather(*(keep_at_it() for _ in range(_CALLERS)))
    return sum(done) / (time.monotonic() - began)


def main() -> None:
    parts: dict[str, Work] = {"gateway": resample, "features": listen, "detokenizer": write}
    for count in (1, 2):
        flags = f"--model={TINY_TRANSDUCER}", f"--workers={count}", f"--stage-instances={count}"
        with tritone("serve", *flags, cores=2) as server:
            for name, work in parts.items():
                began, load = time.monotonic(), time.process_time()
                with server.measured(memory=False) as usage:
                    times = uvloop.run(speed(server, work))
                busy = usage.cpu_by_process | {"the load": time.process_time() - load}
                cores = {part: cpu / (time.monotonic() - began) for part, cpu in busy.items()}
                used = ", ".join(f"{part} {n:.2f}" for part, n in cores.items() if n > 0.05)
                print(f"{name} x{count}: {times:,.0f} times real time; cores: {used}", flush=True)


if __name__ == "__main__":
    main()
