"""Builds tiny FastConformers with seeded random weights, and notes what `transformers` hears.

Their text is nonsense, but depends on the audio. In an environment with torch==2.13.0,
transformers==5.27.1 and av, from the repository's root:

    python -m scripts.build_fastconformer tests/models
"""

import json
import sys
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
import transformers

from scripts.fastconformer_reference import extract, hear, model_class

MODELS = {
    "parakeet-tdt": "parakeet_tdt",
    "parakeet-rnnt": "parakeet_rnnt",
    "parakeet-ctc": "parakeet_ctc",
    "nemotron": "nemotron_asr_streaming",
    "nemotron-3.5": "nemotron3_5_asr",
}
PROMPTS = {"en-US": 0, "ru-RU": 1, "auto": 3}

_MOST_TOKENS = 70
_LETTERS = "etaoinshrdlu"
_ENCODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "subsampling_conv_channels": 6,
}


def _symbols(kind: str) -> list[str]:
    letters = _LETTERS + "дыж" * (kind in ("parakeet_tdt", "nemotron3_5_asr"))
    tags = ["<en-US>", "<ru-RU>"] * (kind == "nemotron3_5_asr")
    return ["<unk>", "▁", *letters, *(f"▁{letter}" for letter in letters), *tags, "<blank>"]


def _config(kind: str, count: int) -> Any:
    encoder: dict[str, object] = dict(_ENCODER)
    if kind in ("parakeet_tdt", "nemotron3_5_asr"):  # as the published ones are
        encoder |= {"num_mel_bins": 128, "scale_input": False}
        encoder |= {"attention_bias": False, "convolution_bias": False}
    if kind.startswith("nemotron"):
        encoder |= {"sliding_window": 29, "default_num_lookahead_tokens": 6 if "3_5" in kind else 3}
    settings: dict[str, object] = {"vocab_size": count, "pad_token_id": count - 1}
    if kind != "parakeet_ctc":
        settings |= {"blank_token_id": count - 1, "decoder_hidden_size": 24}
    if kind == "nemotron3_5_asr":
        settings |= {"num_prompts": 4, "prompt_intermediate_size": 48, "default_prompt_id": 3}
    return transformers.AutoConfig.for_model(kind, encoder_config=encoder, **settings)


def _seeded(config: Any, inputs: Any) -> Any:
    torch.manual_seed(0)
    model = model_class(config)(config).eval()
    for name, values in model.state_dict().items():
        if "inv_freq" in name or not values.is_floating_point():
            continue
        is_gain = values.ndim == 1 and name.endswith(("weight", "running_var"))
        spread = values[0].numel() ** -0.5 if values.ndim > 1 and "embedding" not in name else 0.1
        values.normal_(float(is_gain), spread * (20 if "embedding" in name else 1))
    is_ctc = config.model_type == "parakeet_ctc"
    if not is_ctc:
        model.decoder.decoder_projector.weight *= 6  # or a token would repeat on its frame
        model.generation_config.decoder_start_token_id = config.blank_token_id
        model.generation_config.suppress_tokens = list(
            range(config.vocab_size, model.joint.head.out_features)
        )
    # Without its mean, what each layer passes on follows the audio.
    head = model.ctc_head if is_ctc else model.encoder_projector
    for layer in (model.encoder.subsampling.linear, head):
        _standardize(model, layer, inputs)
    bias = (model.ctc_head if is_ctc else model.joint.head).bias
    bias[0] = -20  # <unk>
    while len(hear(model, inputs)) > _MOST_TOKENS:
        bias[config.vocab_size - 1] += 0.2
    return model


def _standardize(model: Any, layer: Any, inputs: Any) -> None:
    seen: list[Any] = []
    with layer.register_forward_hook(lambda _, __, output: seen.append(output[0])):
        hear(model, inputs)
    outputs = seen[0] if seen[0].shape[1] == len(layer.bias) else seen[0].T
    layer.bias -= outputs.mean(0)
    for values in (layer.weight, layer.bias):
        values /= outputs.std(0).mean()


def _tokenizer(symbols: list[str]) -> dict[str, Any]:
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    merges = [["▁", symbol[1:]] for symbol in symbols if symbol[0] == "▁" and symbol[1:]]
    vocabulary = {symbol: token for token, symbol in enumerate(symbols)}
    model = {"type": "BPE", "unk_token": "<unk>", "vocab": vocabulary, "merges": merges}
    return {"version": "1.0", "added_tokens": [], "pre_tokenizer": spaces, "model": model}


def build(kind: str, folder: Path, samples: Any) -> None:
    symbols = _symbols(kind)
    config = _config(kind, len(symbols))
    inputs = extract(config, samples)
    model = _seeded(config, inputs)
    model.save_pretrained(folder)
    prompts = PROMPTS if kind == "nemotron3_5_asr" else {}
    heard = {name: hear(model, inputs, prompt) for name, prompt in prompts.items()}
    heard = heard or {"auto": hear(model, inputs)}
    features = inputs.input_features[0, ::133, ::16].double().round(decimals=4)
    files = {
        "tokenizer.json": _tokenizer(symbols),
        "processor_config.json": {"prompt_dictionary": prompts} if prompts else {},
        "reference.json": {"tokens": heard, "features": features.tolist()},
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents, ensure_ascii=False) + "\n", "utf-8")


def main(target: str) -> None:
    torch.set_grad_enabled(False)
    with av.open("examples/hello.flac") as clip:
        whole = np.concatenate([frame.to_ndarray()[0] for frame in clip.decode(audio=0)])
    samples = (whole / 32_768).astype(np.float32)
    for name, kind in MODELS.items():
        build(kind, Path(target, name), samples)


if __name__ == "__main__":
    main(sys.argv[1])
