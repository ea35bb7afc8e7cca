"""Finds a checkpoint's attention sinks, by running its encoder once in plain numpy.

The serving graphs do not give out their attention weights.
"""

import numpy as np

from tritone.engine.audio import Floats, Frames
from tritone.engine.families.whisper.encoder import heard_positions, log_mel
from tritone.engine.families.whisper.prepare.checkpoint import Checkpoint
from tritone.engine.families.whisper.spec import FRAMES_PER_POSITION, WINDOW_POSITIONS


def attention_received(weights: Checkpoint, frames: Frames) -> Floats:
    """How much the speech attends to each position of the full window, over all layers."""

    def linear(x: Floats, name: str) -> Floats:
        bias = 0 if name.endswith("k_proj") else weights[f"{name}.bias"]
        return x @ weights[f"{name}.weight"].T + bias

    def norm(x: Floats, name: str) -> Floats:
        standard: Floats = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def convolve(x: Floats, name: str, stride: int) -> Floats:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((1, 1), (0, 0))), 3, axis=0)
        products = np.tensordot(windows[::stride], weights[f"{name}.weight"], ((1, 2), (1, 2)))
        return _gelu(products + weights[f"{name}.bias"])

    x = log_mel(frames, WINDOW_POSITIONS * FRAMES_PER_POSITION)
    x = convolve(convolve(x, "encoder.conv1", 1), "encoder.conv2", 2)
    x += weights["encoder.embed_positions.weight"]
    received, heads = np.zeros(len(x), np.float32), weights.config["encoder_attention_heads"]
    for index in range(weights.config["encoder_layers"]):
        layer, mixed = f"encoder.layers.{index}", []
        normed = norm(x, f"{layer}.self_attn_layer_norm")
        parts = (np.hsplit(linear(normed, f"{layer}.self_attn.{p}_proj"), heads) for p in "qkv")
        for queries, keys, values in zip(*parts, strict=True):
            scores = (queries * queries.shape[1] ** -0.5) @ keys.T
            attention = np.exp(scores - scores.max(axis=1, keepdims=True))
            attention /= attention.sum(axis=1, keepdims=True)
            received += attention[heard_positions(frames)].mean(axis=0)
            mixed.append(attention @ values)
        x += linear(np.hstack(mixed), f"{layer}.self_attn.out_proj")
        hidden = _gelu(linear(norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1"))
        x += linear(hidden, f"{layer}.fc2")
    return received


def _gelu(x: Floats) -> Floats:
    return np.asarray(0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x))))
