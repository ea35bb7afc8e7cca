"""Builds Whisper's three ONNX graphs from its weights.

B is the batch, T the tokens fed at once, P the tokens fed before, S the audio positions and H the
attention heads. Unlike the usual export, the encoder takes any length, and the decoder is told
each token's position and whom it may attend to.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import onnx

from tritone.engine.audio import Floats
from tritone.engine.families.whisper.checkpoint import Checkpoint
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.graph import MICROSOFT, Graph, element_type

CANDIDATES = 32  # the best next tokens that leave the device
MASKED = -1e4  # finite in fp16

_END = np.iinfo(np.int64).max


def encoder(weights: Checkpoint, spec: Spec) -> onnx.ModelProto:
    """mel [B, frames, bins] gives states [B, S, width].

    Each of the S states is told its `positions` in the window, which of the convolved frames it
    `sources`, and the `bias` that is added to the attention paid to it.
    """
    net = _Layers(weights, spec)
    x = net.float_input("mel", ["B", "frames", spec.mel_bins])
    x = net.convolve(net.convolve(x, "encoder.conv1", stride=1), "encoder.conv2", stride=2)
    x = net.op("Gather", x, net.input("sources", np.int64, ["S"]), axis=1)
    positions = net.input("positions", np.int64, ["S"])
    x = net.op("Add", x, net.embed(positions, "encoder.embed_positions.weight"))
    heads = _BiasedHeads(net, weights.config["encoder_attention_heads"], spec)
    for index in range(weights.config["encoder_layers"]):
        layer = f"encoder.layers.{index}"
        normed = net.norm(x, f"{layer}.self_attn_layer_norm")
        mixed = heads.mix(normed, f"{layer}.self_attn")
        x = net.op("Add", x, net.attention_output(mixed, f"{layer}.self_attn"))
        x = net.feed_forward(x, layer)
    return net.model({"states": net.as_float32(net.norm(x, "encoder.layer_norm"))})


def memory(weights: Checkpoint, spec: Spec) -> onnx.ModelProto:
    """states [B, S, width] give each decoder layer's keys and values, [B, H, S, width / H]."""
    net = _Layers(weights, spec)
    states = net.float_input("states", ["B", "S", spec.width])
    return net.model(
        {
            f"audio_{part}{index}": net.heads(states, f"decoder.layers.{index}.encoder_attn", part)
            for index in range(spec.decoder_layers)
            for part in "kv"
        }
    )


def decoder(weights: Checkpoint, spec: Spec) -> onnx.ModelProto:
    """Feeds T tokens a row.

    It gives the candidates for each one's successor and their log-probabilities [B, T, CANDIDATES],
    the `openings`, which are the log-probabilities that no speech, each language or plain text
    follows the first token [B, 1, languages + 2], the alignment heads' attention [B, heads, T, S],
    and the grown keys and values of the text.
    """
    net = _Layers(weights, spec)
    tokens = net.input("tokens", np.int64, ["B", "T"])
    positions = net.input("positions", np.int64, ["B", "T"])
    text_bias = net.float_input("text_bias", ["B", 1, "T", "P+T"])
    audio_bias = net.float_input("audio_bias", ["B", 1, 1, "S"])
    x = net.op(
        "Add",
        net.embed(tokens, "decoder.embed_tokens.weight"),
        net.embed(positions, "decoder.embed_positions.weight"),
    )
    caches, alignments = {}, []
    for index in range(spec.decoder_layers):
        layer = f"decoder.layers.{index}"
        normed = net.norm(x, f"{layer}.self_attn_layer_norm")
        for part in "kv":
            fresh = net.heads(normed, f"{layer}.self_attn", part)
            past = net.cache(f"text_{part}{index}", "P")
            caches[f"grown_{part}{index}"] = net.op("Concat", past, fresh, axis=2)
        text = [caches[f"grown_{part}{index}"] for part in "kv"]
        x, _ = net.attend(x, normed, f"{layer}.self_attn", text, text_bias)

        normed = net.norm(x, f"{layer}.encoder_attn_layer_norm")
        audio = [net.cache(f"audio_{part}{index}", "S") for part in "kv"]
        x, attention = net.attend(x, normed, f"{layer}.encoder_attn", audio, audio_bias)
        if heads := [head for owner, head in weights.alignment_heads if owner == index]:
            alignments.append(net.op("Gather", attention, heads, axis=1))
        x = net.feed_forward(x, layer)
    x = net.norm(x, "decoder.layer_norm")

    embedding = weights.output_embedding
    suppression = np.zeros(spec.end + 1, np.float32)
    suppression[[token for token in weights.suppressed if token < spec.end]] = MASKED
    logits = net.as_float32(net.linear(x, embedding[: spec.end + 1], suppression))
    logprobs, candidates = net.ops("TopK", 2, net.op("LogSoftmax", logits), [CANDIDATES])
    first = net.op("Slice", x, [0], [1], [1])
    openings = net.linear(
        first, embedding[[spec.no_speech, *spec.languages.values(), spec.no_timestamps]]
    )
    outputs = {
        "candidates": candidates,
        "logprobs": logprobs,
        "openings": net.op("LogSoftmax", net.as_float32(openings)),
        "attention": net.as_float32(net.op("Concat", *alignments, axis=1)),
    }
    return net.model(outputs | caches)


def row_picker(names: Sequence[str], half: bool) -> onnx.ModelProto:
    """Keeps some rows of each cache, without the caches leaving their device."""
    net = Graph()
    rows = net.input("rows", np.int64, ["kept"])
    dtype = np.float16 if half else np.float32
    caches = [net.input(name, dtype, ["B", "H", f"{name}_length", "head"]) for name in names]
    return net.model({f"kept_{cache}": net.op("Gather", cache, rows) for cache in caches})


class _Layers(Graph):
    def __init__(self, weights: Checkpoint, spec: Spec) -> None:
        super().__init__()
        self.weights = weights
        self._dtype = np.float16 if spec.half else np.float32
        self._heads = spec.decoder_heads
        self._head_width = spec.width // spec.decoder_heads

    def weight(self, values: npt.ArrayLike) -> str:
        return self.constant(np.asarray(values, self._dtype))

    def float_input(self, name: str, shape: Sequence[int | str]) -> str:
        return self.op("Cast", self.input(name, np.float32, shape), to=element_type(self._dtype))

    def as_float32(self, x: str) -> str:
        return self.op("Cast", x, to=onnx.TensorProto.FLOAT)

    def cache(self, name: str, length: str) -> str:
        return self.input(name, self._dtype, ["B", self._heads, length, self._head_width])

    def embed(self, ids: str, name: str) -> str:
        return self.op("Gather", self.weight(self.weights[name]), ids)

    def linear(self, x: str, weight: Floats, bias: Floats | None = None) -> str:
        product = self.op("MatMul", x, self.weight(weight.T))
        return product if bias is None else self.op("Add", product, self.weight(bias))

    def norm(self, x: str, name: str) -> str:
        scale, bias = (self.weight(self.weights[f"{name}.{each}"]) for each in ("weight", "bias"))
        return self.op("LayerNormalization", x, scale, bias)

    def activate(self, x: str, weight: Floats, bias: Floats) -> str:
        return self.op("BiasGelu", self.linear(x, weight), self.weight(bias), domain=MICROSOFT)

    def convolve(self, x: str, name: str, stride: int) -> str:
        """A width-3 convolution as a matrix product, which can be int8 and needs no cuDNN plan."""
        padded = self.op("Pad", x, [0, 1, 0, 0, 1, 0])
        taps = [
            self.op("Slice", padded, [tap], [stop], [1], [stride])
            for tap, stop in enumerate((-2, -1, _END))
        ]
        kernel = self.weights[f"{name}.weight"].transpose(0, 2, 1)
        joined = self.op("Concat", *taps, axis=2)
        return self.activate(joined, kernel.reshape(len(kernel), -1), self.weights[f"{name}.bias"])

    def feed_forward(self, x: str, layer: str) -> str:
        up, down = (
            [self.weights[f"{layer}.{name}.{each}"] for each in ("weight", "bias")]
            for name in ("fc1", "fc2")
        )
        hidden = self.activate(self.norm(x, f"{layer}.final_layer_norm"), *up)
        return self.op("Add", x, self.linear(hidden, *down))

    def project(self, x: str, attention: str, part: str, scale: float = 1.0) -> str:
        """Keys have no bias, and `attention_output` adds that of the values."""
        name = f"{attention}.{part}_proj"
        bias = self.weights[f"{name}.bias"] * scale if part == "q" else None
        return self.linear(x, self.weights[f"{name}.weight"] * scale, bias)

    def attention_output(self, mixed: str, attention: str) -> str:
        # Attention weights sum to one, so the values' bias passes through them unchanged.
        weight = self.weights[f"{attention}.out_proj.weight"]
        carried = weight @ self.weights[f"{attention}.v_proj.bias"]
        return self.linear(mixed, weight, self.weights[f"{attention}.out_proj.bias"] + carried)

    def heads(self, x: str, attention: str, part: str, scale: float = 1.0) -> str:
        projected = self.project(x, attention, part, scale)
        split = self.op("Reshape", projected, [0, 0, self._heads, self._head_width])
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def attend(
        self, x: str, normed: str, attention: str, keys_values: Sequence[str], bias: str
    ) -> tuple[str, str]:
        keys, values = keys_values
        queries = self.heads(normed, attention, "q", self._head_width**-0.5)
        scores = self.op("FusedMatMul", queries, keys, transB=1, domain=MICROSOFT)
        shares = self.op("Softmax", self.op("Add", scores, bias))
        mixed = self.op("Transpose", self.op("MatMul", shares, values), perm=[0, 2, 1, 3])
        merged = self.op("Reshape", mixed, [0, 0, self._heads * self._head_width])
        return self.op("Add", x, self.attention_output(merged, attention)), shares


class _BiasedHeads:
    """The encoder's attention. The fast kernels take no bias, so it rides in a wider head.

    The extra element is 1 in every query, and in each key it is that key's bias.
    """

    def __init__(self, net: _Layers, count: int, spec: Spec) -> None:
        self._net, self._count, self._width = net, count, spec.width // count
        self._extra = 8 if spec.half else 1  # a GPU's kernels need whole vectors
        self._mark = np.tile(np.arange(self._width + self._extra) == self._width, count)
        self._key_bias = net.op("Mul", net.float_input("bias", ["S", 1]), net.weight(self._mark))

    def mix(self, x: str, attention: str) -> str:
        net, scale = self._net, self._width**-0.5
        query, query_bias, key = (
            self._widen(net.weights[f"{attention}.{name}"])
            for name in ("q_proj.weight", "q_proj.bias", "k_proj.weight")
        )
        queries = net.linear(x, query * scale, query_bias * scale + self._mark)
        keys = net.op("Add", net.linear(x, key), self._key_bias)
        operands = queries, keys, net.project(x, attention, "v")
        return net.op(
            "MultiHeadAttention", *operands, num_heads=self._count, scale=1.0, domain=MICROSOFT
        )

    def _widen(self, rows: Floats) -> Floats:
        ends = np.arange(1, self._count + 1).repeat(self._extra) * self._width
        return np.insert(rows, ends, 0, axis=0)
