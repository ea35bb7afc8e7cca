"""Writes a tiny Whisper checkpoint with seeded weights, which says one sentence whatever it hears.

python -m scripts.build_whisper FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tritone.engine.audio import Floats

SENTENCE = [" Stored", " models", " still", " open", "."]

_WIDTH, _HEADS, _MEL_BINS, _MAX_TOKENS = 32, 2, 80, 64
_SPECIAL = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe"]
_SPECIAL += ["startofprev", "nospeech", "notimestamps"]
_MULTILINGUAL_VOCABULARY = 51_865  # the size by which a checkpoint says that it has languages


def build(folder: Path) -> None:
    letters = [chr(code) for code in range(33, 127)]
    text = ["Ġ", *letters, *(word.replace(" ", "Ġ") for word in SENTENCE if word not in letters)]
    ids = {token: n for n, token in enumerate([*text, *(f"<|{name}|>" for name in _SPECIAL)])}
    config = {
        "model_type": "whisper",
        "vocab_size": _MULTILINGUAL_VOCABULARY,
        "num_mel_bins": _MEL_BINS,
        "d_model": _WIDTH,
        "max_target_positions": _MAX_TOKENS,
        **{f"{half}_layers": 1 for half in ("encoder", "decoder")},
        **{f"{half}_attention_heads": _HEADS for half in ("encoder", "decoder")},
    }
    tokenizer = {
        "model": {"vocab": {token: ids[token] for token in text}, "merges": []},
        "added_tokens": [{"content": token, "id": ids[token]} for token in ids if "<|" in token],
    }
    said = ["<|en|>", "<|transcribe|>", "<|notimestamps|>", *SENTENCE]
    script = [ids[token.replace(" ", "Ġ")] for token in said]
    script += [ids["<|endoftext|>"]] * (_MAX_TOKENS - len(script))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file(_weights(len(ids), script), folder / "model.safetensors")


def _weights(tokens: int, script: list[int]) -> dict[str, Floats]:
    """Each position's embedding points at the token that is to follow it."""
    rng = np.random.default_rng(0)

    def noise(*shape: int, scale: float = 0.05) -> Floats:
        return rng.normal(0, scale, shape).astype(np.float32)

    embedding = noise(tokens, _WIDTH, scale=1)
    weights = {
        "encoder.embed_positions.weight": np.zeros((1500, _WIDTH), np.float32),
        "decoder.embed_tokens.weight": embedding,
        "decoder.embed_positions.weight": 20 * embedding[script],
    }
    matrices = {"encoder.conv1": (_MEL_BINS, 3), "encoder.conv2": (_WIDTH, 3)}
    norms = ["encoder.layer_norm", "decoder.layer_norm"]
    linear = [f"{half}.layers.0.fc{n}" for half in ("encoder", "decoder") for n in (1, 2)]
    norms += [f"{half}.layers.0.final_layer_norm" for half in ("encoder", "decoder")]
    for half, kind in [("encoder", "self"), ("decoder", "self"), ("decoder", "encoder")]:
        linear += [f"{half}.layers.0.{kind}_attn.{part}_proj" for part in ("q", "k", "v", "out")]
        norms.append(f"{half}.layers.0.{kind}_attn_layer_norm")
    for name, shape in [*matrices.items(), *((name, (_WIDTH,)) for name in linear)]:
        weights |= {f"{name}.weight": noise(_WIDTH, *shape), f"{name}.bias": noise(_WIDTH)}
    for name in norms:
        weights |= {f"{name}.weight": 1 + noise(_WIDTH), f"{name}.bias": noise(_WIDTH)}
    return weights


if __name__ == "__main__":
    build(Path(sys.argv[1]))
