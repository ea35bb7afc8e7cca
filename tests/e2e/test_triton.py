"""The two ensembles, called as other services would call them."""

import json
import urllib.request
from contextlib import nullcontext
from unittest.mock import AsyncMock

import msgspec
import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException

from tests.support.audio import CLIP_SENTENCES, CLIP_TEXT, RATE, plain, read, silence
from tests.support.triton import connected, infer
from tritone.engine.stages.messages import Envelope, Hypotheses
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.node_protocol import CLIP_FEATURES, VERSION
from tritone_common.protocol.options import Options

CLIP = read()


def test_rows_are_cut_by_their_lengths(server):
    lengths = [len(CLIP), 7 * RATE // 2, 0]
    texts, _ = infer(server.grpc, "offline_asr", np.stack([CLIP] * 3), lengths)
    assert list(map(plain, texts)) == [plain(CLIP_TEXT), plain(CLIP_SENTENCES[0]), []]


@pytest.mark.parametrize("private", [{"probe": True}, {"polls": True}, {"version": VERSION + 1}])
def test_a_gateway_of_another_release_is_told_so(server, private):
    whole = {"sequence_id": 70, "sequence_start": True, "sequence_end": True}
    with pytest.raises(InferenceServerException, match=f"speaks version {VERSION} .* same release"):
        infer(server.grpc, "streaming_asr", CLIP, parameters=private, **whole)


@pytest.mark.parametrize("sequence", [72, 73])
def test_the_last_stage_refuses_the_tokens_of_another_sequence(server, sequence):
    message = msgspec.msgpack.encode(Hypotheses(Envelope(72, options=Options())))
    tensor = InferInput("HYPOTHESES", [1, 1], "BYTES")
    tensor.set_data_from_numpy(np.array([[message]], object))
    refused = pytest.raises(InferenceServerException, match="the answer to another")
    with InferenceServerClient(server.grpc) as client, nullcontext() if sequence == 72 else refused:
        client.infer("asr_detokenizer", [tensor], sequence_id=sequence, sequence_end=True)


async def test_a_second_pass_refuses_the_words_of_another_clip(server, monkeypatch):
    async with connected(server.grpc) as triton:
        other = await triton.infer(CLIP_FEATURES, silence(0.1), {"ticket": 1}, None)
        monkeypatch.setattr(triton, "infer", AsyncMock(return_value=other))
        with pytest.raises(TritoneError, match="the answer to another"):
            await triton.recognize(CLIP, Options(), live=True)


def test_a_recording_can_be_taken_as_one_segment(server):
    audio = np.concatenate([CLIP, silence(3), CLIP])
    _, split = infer(server.grpc, "offline_asr", audio)
    _, whole = infer(server.grpc, "offline_asr", audio, parameters={"vad": False})
    assert [event["reason"] for event in split["events"]] == ["endpoint", "end"]
    assert [event["samples"] for event in whole["events"]] == [[0, len(audio)]]


def test_a_sequence_gives_a_cumulative_transcript(server):
    chunks = np.array_split(CLIP, 4)  # the first holds enough words for a partial
    replies = [
        infer(
            server.grpc,
            "streaming_asr",
            chunk,
            sequence_id=71,
            sequence_start=index == 0,
            sequence_end=index == len(chunks) - 1,
        )
        for index, chunk in enumerate(chunks)
    ]
    assert replies[0][1]["settings"]["endpoint_ms"] == 600
    assert plain(replies[-1][0][0]) == plain(CLIP_TEXT)
    events = [event for _, result in replies for event in result["events"]]
    assert events[0]["type"] == "partial"
    assert [event["segment"] for event in events if event["type"] == "final"] == [0, 1]


def test_a_failed_start_sticks_until_the_end_and_frees_the_id(server):
    call = {"address": server.grpc, "model": "streaming_asr", "wav": CLIP, "sequence_id": 72}
    for flags in (
        {"sequence_start": True, "parameters": {"language": "xx"}},
        {"sequence_end": True},
    ):
        with pytest.raises(InferenceServerException, match="invalid_argument: language 'xx'"):
            infer(**call, **flags)
    assert infer(**call, sequence_start=True, sequence_end=True)[0] != [""]


@pytest.mark.parametrize(
    ("wav", "lengths", "cause"),
    [
        (silence(121), None, "too_large: a request holds at most 120 s"),
        (CLIP, [len(CLIP) + 1], "invalid_argument: WAV_LENS must be from 0 to"),
        (CLIP, [-1], "invalid_argument: WAV_LENS must be from 0 to"),
        (CLIP * 32768, None, r"invalid_argument: samples must lie in \[-1, 1\]"),
    ],
    ids=["long", "beyond", "negative", "unscaled"],
)
def test_bad_audio_is_explained(server, wav, lengths, cause):
    with pytest.raises(InferenceServerException, match=cause):
        infer(server.grpc, "offline_asr", wav, lengths)


def test_http_callers_are_served_too(server):
    tensors = [
        {"name": "WAV", "shape": [1, len(CLIP)], "datatype": "FP32", "data": CLIP.tolist()},
        {"name": "WAV_LENS", "shape": [1, 1], "datatype": "INT32", "data": [len(CLIP)]},
    ]
    body = {"inputs": tensors, "outputs": [{"name": "TRANSCRIPTS"}]}
    url = f"http://{server.http}/v2/models/offline_asr/infer"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        [output] = json.load(response)["outputs"]
    assert (output["shape"], plain(output["data"][0])) == ([1], plain(CLIP_TEXT))
