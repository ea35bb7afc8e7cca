"""Calls a node with nothing but NVIDIA's own client."""

import json

import numpy as np
import tritonclient.grpc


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
