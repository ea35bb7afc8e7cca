"""Writes what `transformers` makes of some audio, for tests/engine/test_whisper_reference.py.

It runs in an environment of its own, with torch and transformers:

    whisper_reference.py MODEL AUDIO.npz RESULT.npz
"""

import sys

import numpy as np
import torch
from transformers import AutoProcessor, WhisperForConditionalGeneration


def main(name: str, audio: str, result: str) -> None:
    processor = AutoProcessor.from_pretrained(name)
    model = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    arrays = {}
    for key, samples in np.load(audio).items():
        inputs = processor(
            samples, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True
        )
        output = model.generate(**inputs, task="transcribe", return_token_timestamps=True)
        tokens, ends = output["sequences"][0].numpy(), output["token_timestamps"][0].numpy()
        is_text = tokens < model.generation_config.eos_token_id
        arrays[f"{key}-features"] = inputs.input_features[0].numpy().T
        arrays[f"{key}-tokens"] = tokens[is_text]
        arrays[f"{key}-times"] = ends[is_text]
    np.savez(result, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
