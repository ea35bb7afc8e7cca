"""Calls a node directly. `infer` uses nothing but NVIDIA's own client."""

import contextlib
import json

import numpy as np
import tritonclient.grpc

from tritone_common.protocol.node_protocol import NodeFinal, read_event
from tritone_common.protocol.options import Options
from tritone_common.session.triton import NodeSequence, Triton


def inputs(wav, lengths=None, api=tritonclient.grpc):
    wav = np.atleast_2d(wav)
    lengths = np.array(lengths or [wav.shape[1]] * len(wav), np.int32)[:, None]
    return [
        api.InferInput("WAV", list(wav.shape), "FP32").set_data_from_numpy(wav),
        api.InferInput("WAV_LENS", list(lengths.shape), "INT32").set_data_from_numpy(lengths),
    ]


def infer(address, model, wav, lengths=None, **keywords):
    """The transcripts, and the first row's result."""
    with tritonclient.grpc.InferenceServerClient(address) as client:
        response = client.infer(model, inputs(wav, lengths), client_timeout=60, **keywords)
    transcripts = [text.decode() for text in response.as_numpy("TRANSCRIPTS")]
    return transcripts, json.loads(response.as_numpy("RESULT")[0])


@contextlib.asynccontextmanager
async def connected(address):
    triton = Triton(address)
    try:
        yield triton
    finally:
        await triton.close()


async def sequence_finals(triton, packets, **options):
    """Send the packets as one sequence, without a gateway."""
    sequence, (*early, last) = NodeSequence(triton), packets
    results = [await sequence.send(start=Options(**options))]
    results += [await sequence.send(packet) for packet in early]
    results.append(await sequence.send(last, end=True))
    events = [read_event(event) for result in results for event in result.events]
    return [event for event in events if isinstance(event, NodeFinal)]
