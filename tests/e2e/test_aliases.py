"""Plain tritonclient, calling as the sherpa, WeNet and FunASR recipes' clients do."""

import numpy as np
import pytest
import tritonclient.grpc as triton

from tests.support.audio import CLIP_TEXT, RATE, plain, read
from tritone.engine.errors import SetupError
from tritone.node.models.aliases import Alias, recipe_options

SPOKEN = plain(CLIP_TEXT)
PREFIX = np.array([[b"<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"]], object)


def infer(server, model, samples, padded_to, extra=None, **sequence):
    padding = np.full(padded_to - len(samples), np.nan, np.float32)  # which must not be read
    arrays = {
        "WAV": np.concatenate([samples, padding])[None],
        "WAV_LENS": np.int32([[len(samples)]]),
    } | (extra or {})
    inputs = [
        triton.InferInput(name, array.shape, triton.np_to_triton_dtype(array.dtype))
        for name, array in arrays.items()
    ]
    for each, array in zip(inputs, arrays.values(), strict=True):
        each.set_data_from_numpy(array)
    outputs = [triton.InferRequestedOutput("TRANSCRIPTS")]
    with triton.InferenceServerClient(server.grpc) as client:
        texts = client.infer(model, inputs, outputs=outputs, **sequence).as_numpy("TRANSCRIPTS")
    assert texts.shape == (1,)
    return texts[0].decode()


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        ("attention_rescoring", None),
        ("sensevoice", {"LANGUAGE": np.int32([[0]]), "TEXT_NORM": np.int32([[15]])}),
        ("infer_bls", {"TEXT_PREFIX": PREFIX}),
    ],
)
def test_offline_names(server, model, extra):
    assert plain(infer(server, model, read(), 10 * RATE, extra)) == SPOKEN


def test_a_streaming_name_with_one_sequence_id_for_two_utterances(server):
    chunks = np.split(read(), range(11_040, len(read()), 10_240))
    for _ in range(2):
        for place, chunk in enumerate(chunks):
            flags = {"sequence_start": place == 0, "sequence_end": place == len(chunks) - 1}
            size = max(len(chunk), 10_240)
            text = infer(server, "streaming_wenet", chunk, size, sequence_id=10_086, **flags)
        assert plain(text) == SPOKEN


@pytest.mark.parametrize(
    ("flag", "model_streams", "ensemble"),
    [
        ("transducer", True, "streaming_asr"),
        ("transducer", False, "offline_asr"),
        ("transducer=offline", True, "offline_asr"),
        ("streaming_paraformer", False, "streaming_asr"),
        ("infer_pipeline", True, "offline_asr"),
    ],
)
def test_a_name_tells_its_kind(flag, model_streams, ensemble):
    assert Alias.parse(flag, model_streams).ensemble == ensemble


@pytest.mark.parametrize("flag", ["", "../models", "name=both"])
def test_a_bad_alias_is_explained(flag):
    with pytest.raises(SetupError, match="--alias takes"):
        Alias.parse(flag, True)


def test_extra_inputs_become_options():
    ids = {"LANGUAGE": np.int32([[0], [3]]), "TEXT_NORM": np.int32([[15], [14]])}
    assert recipe_options(ids, 0) == {"language": "auto", "itn": False}
    assert recipe_options(ids, 1) == {"language": "zh", "itn": True}
    assert recipe_options({"TEXT_PREFIX": PREFIX}, 0) == {"language": "en"}
