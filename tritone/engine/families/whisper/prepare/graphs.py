"""Builds Whisper's three ONNX graphs from its weights.

B is the batch, T the tokens fed at once, P the tokens fed before, S the audio positions and H the
attention heads. Unlike the usual export, the encoder takes any length, and the decoder is told
each token's position and whom it may attend to.
"""

from types import ModuleType

import numpy as np
import onnx

from tritone.engine.families.whisper.decoder import IGNORES_LAYOUT, MASKED
from tritone.engine.families.whisper.prepare import attention, attention_int8
from tritone.engine.families.whisper.prepare.checkpoint import Checkpoint
from tritone.engine.families.whisper.prepare.layers import Layers
from tritone.engine.families.whisper.spec import Spec

CANDIDATES = 32  # the best next tokens that leave the device


def encoder(weights: Checkpoint, spec: Spec) -> onnx.ModelProto:
    """mel [B, frames, bins] gives states [B, S, width].

    Each of the S states is told its `positions` in the window, which of the convolved frames it
    `sources`, and the `bias` that is added to the attention paid to it.
    """
    net = Layers(weights, spec)
    x = net.float_input("mel", ["B", "frames", spec.mel_bins])
    x = net.convolve(net.convolve(x, "encoder.conv1", stride=1), "encoder.conv2", stride=2)
    x = net.op("Gather", x, net.input("sources", np.int64, ["S"]), axis=1)
    positions = net.input("positions", np.int64, ["S"])
    x = net.op("Add", x, net.embed(positions, "encoder.embed_positions.weight"))
    bias = net.float_input("bias", ["S", 1])
    heads = _attention(spec).EncoderHeads(net, weights.config["encoder_attention_heads"], bias)
    for index in range(weights.config["encoder_layers"]):
        layer = f"encoder.layers.{index}"
        normed = net.norm(x, f"{layer}.self_attn_layer_norm")
        mixed = heads.mix(normed, f"{layer}.self_attn")
        x = net.feed_forward(net.attention_output(x, mixed, f"{layer}.self_attn"), layer)
    return net.model({"states": net.as_float32(net.norm(x, "encoder.layer_norm"))})


def memory(weights: Checkpoint, spec: Spec) -> onnx.ModelProto:
    """states [B, S, width] give what each decoder layer keeps of the audio."""
    net = Layers(weights, spec)
    states = net.float_input("states", ["B", "S", spec.width])
    outputs: dict[str, str] = {}
    for index in range(spec.decoder_layers):
        name = f"decoder.layers.{index}.encoder_attn"
        keys, values = (net.project(states, name, part) for part in "kv")
        kept = _attention(spec).cache_audio(net, keys, values)
        outputs |= {f"audio{index}_{part}": tensor for part, tensor in kept.items()}
    return net.model(outputs)


def decoder(weights: Checkpoint, spec: Spec) -> onnx.ModelProto:
    """Feeds T tokens a row.

    It gives the candidates for each one's successor and their log-probabilities [B, T, CANDIDATES],
    the `openings`, which are the log-probabilities that no speech, each language or plain text
    follows the first token [B, 1, languages + 2], the alignment heads' attention [B, heads, T, S],
    and the grown keys and values of the text.
    """
    net = Layers(weights, spec)
    tokens = net.input("tokens", np.int64, ["B", "T"])
    positions = net.input("positions", np.int64, ["B", "T"])
    text_bias = net.float_input("text_bias", ["B", 1, "T", "P+T"])
    audio_bias = net.float_input("audio_bias", ["B", 1, 1, "S"])
    x = net.op(
        "Add",
        net.embed(tokens, "decoder.embed_tokens.weight"),
        net.embed(positions, "decoder.embed_positions.weight"),
    )
    caches, alignments, scale = {}, [], spec.head_width**-0.5
    for index in range(spec.decoder_layers):
        layer = f"decoder.layers.{index}"
        name = f"{layer}.self_attn"
        normed = net.norm(x, f"{name}_layer_norm")
        for part in "kv":
            fresh = net.split_heads(net.project(normed, name, part), spec.decoder_heads)
            past = net.cache(f"text_{part}{index}", "P")
            caches[f"grown_{part}{index}"] = net.op("Concat", past, fresh, axis=2)
        keys, values = (caches[f"grown_{part}{index}"] for part in "kv")
        queries = net.project(normed, name, "q", scale)
        mixed = _attention(spec).attend_to_text(net, queries, keys, values, text_bias)
        x = net.attention_output(x, mixed, name)

        name = f"{layer}.encoder_attn"
        queries = net.project(net.norm(x, f"{name}_layer_norm"), name, "q", scale)
        mixed, attention_weights = _attention(spec).attend_to_audio(
            net, queries, f"audio{index}_", audio_bias
        )
        if heads := [head for owner, head in weights.alignment_heads if owner == index]:
            alignments.append(net.op("Gather", attention_weights, heads, axis=1))
        x = net.feed_forward(net.attention_output(x, mixed, name), layer)
    x = net.norm(x, "decoder.layer_norm")

    candidates, logprobs = _likeliest(net, x)
    openers = [spec.no_speech, *spec.languages.values(), spec.no_timestamps]
    first = net.op("Slice", x, [0], [1], [1])
    openings = net.linear(first, weights[weights.output_embedding][openers])
    outputs = {
        "candidates": candidates,
        "logprobs": logprobs,
        "openings": net.op("LogSoftmax", net.as_float32(openings)),
        "attention": net.as_float32(net.op("Concat", *alignments, axis=1)),
    }
    model = net.model(outputs | caches)
    if spec.precision == "int8":
        model.doc_string = IGNORES_LAYOUT
    return model


def _likeliest(net: Layers, x: str) -> tuple[str, str]:
    """The best next tokens, the best first, and their log-probabilities."""
    weights, end = net.weights, net.spec.end
    suppression = np.zeros(end + 1, np.float32)
    suppression[[token for token in weights.suppressed if token < end]] = MASKED
    embedding = weights[weights.output_embedding][: end + 1]
    logits = net.as_float32(net.linear(x, embedding, suppression))
    logprobs, candidates = net.ops("TopK", 2, net.op("LogSoftmax", logits), [CANDIDATES])
    if net.spec.precision != "int8":
        return candidates, logprobs

    # That product alone would make half of int8's error, so the candidates are scored again.
    rows = net.embed(candidates, weights.output_embedding)
    exact = net.op("Squeeze", net.op("MatMul", rows, net.op("Unsqueeze", x, [3])), [3])
    rough = net.op("GatherElements", logits, candidates, axis=2)
    mended = net.op("Add", logprobs, net.op("Sub", exact, rough))
    gained = net.op("Sub", net.op("Exp", mended), net.op("Exp", logprobs))
    # In whole vectors, as Log rounds leftover elements differently and the batch would show.
    total = net.op("Add", net.op("ReduceSum", gained, [2]), np.ones(CANDIDATES, np.float32))
    logprobs, order = net.ops("TopK", 2, net.op("Sub", mended, net.op("Log", total)), [CANDIDATES])
    return net.op("GatherElements", candidates, order, axis=2), logprobs


def _attention(spec: Spec) -> ModuleType:
    return attention_int8 if spec.precision == "int8" else attention
