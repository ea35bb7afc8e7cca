"""Writes what `transformers` makes of some audio, for tests/engine/test_fastconformer_reference.py.

It runs in an environment of its own, with torch and transformers:

    fastconformer_reference.py MODEL AUDIO.npz RESULT.npz
"""

import sys
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers

_CLASSES = {
    "parakeet_tdt": "ParakeetForTDT",
    "parakeet_rnnt": "ParakeetForRNNT",
    "parakeet_ctc": "ParakeetForCTC",
    "nemotron_asr_streaming": "NemotronAsrStreamingForRNNT",
    "nemotron3_5_asr": "Nemotron3_5AsrForRNNT",
}


def model_class(config: Any) -> Any:
    return getattr(transformers, _CLASSES[config.model_type])


def extract(config: Any, samples: npt.NDArray[np.float32]) -> Any:
    kind = "Parakeet" if config.model_type.startswith("parakeet") else "NemotronAsrStreaming"
    extractor = getattr(transformers, f"{kind}FeatureExtractor")(config.encoder_config.num_mel_bins)
    return extractor(samples, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True)


def hear(model: Any, inputs: Any, prompt: int | None = None) -> list[tuple[int, int]]:
    """Each token, and the encoder's frame on which it came."""
    if model.config.model_type == "parakeet_ctc":
        ids, blank = model.generate(**inputs)[0].tolist(), model.config.pad_token_id
        return [(id, n) for n, id in enumerate(ids) if id != blank and (not n or id != ids[n - 1])]
    prompts = {} if prompt is None else {"prompt_ids": torch.tensor([prompt])}
    output = model.generate(**inputs, **prompts, max_new_tokens=4_000)
    steps = zip(
        output.sequences[0, 1:].tolist(), output.durations[0].cumsum(0).tolist(), strict=False
    )
    return [(id, frame) for id, frame in steps if id != model.config.blank_token_id]


def main(name: str, audio: str, result: str) -> None:
    torch.set_grad_enabled(False)
    config = transformers.AutoConfig.from_pretrained(name)
    model = model_class(config).from_pretrained(name, dtype=torch.float32)
    arrays = {}
    for key, samples in np.load(audio).items():
        inputs = extract(config, samples)
        arrays[f"{key}-features"] = inputs.input_features[inputs.attention_mask.bool()].numpy()
        arrays[f"{key}-tokens"] = np.array(hear(model, inputs), np.int64).reshape(-1, 2)
    np.savez(result, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
