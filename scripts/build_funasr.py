"""Builds the tiny stand-ins for FunASR's models that the tests use, in sherpa-onnx's format.

They are the makers' own networks and exports with seeded random weights, so their text is nonsense
that depends on the audio. A few weights are then set so that they behave as trained models do:
they end with `</s>`, begin with tags, and say nothing in silence. Run it in its own environment:

    pip install torch==2.13.0 onnx onnxruntime scipy librosa omegaconf jieba rapidfuzz kaldiio \\
        kaldi-native-fbank torch-complex requests tqdm
    pip install --no-deps funasr==1.4.16
    python scripts/build_funasr.py tests/models
"""

import argparse
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import torch
from funasr.register import tables
from funasr.utils.export_utils import _onnx

# PyTorch is not among the project's dependencies, so its types are unknown here.
Network = Any
Tensor = Any

BINS, STACKED, KERNEL = 80, 7, 11
FEATURES = BINS * STACKED
NEGATED_MEAN = -torch.linspace(12, 16, BINS).repeat(STACKED)
INVERSE_DEVIATION = 0.3 + 0.1 * torch.arange(FEATURES).sin()
SILENCE = (torch.tensor(torch.finfo().eps).log() + NEGATED_MEAN) * INVERSE_DEVIATION

CHARACTERS = list(
    "的是不了在人有我他这中大来上国到说们为子和你地出道也时得就那要下以生会自去之过家学对可她小"
)
WORDS = ["the", "and", "of", "to", "in", "it", "is", "was", "he", "she", "you", "we", "ing", "ed"]
PREFIXES = ["un", "re", "pre", "con", "dis"]
LANGUAGES = ["zh", "en", "yue", "ja", "ko"]


class Size(NamedTuple):
    width: int
    hidden: int
    encoder_blocks: int
    decoder_blocks: int


TINY = Size(32, 32, 2, 2)
FULL = Size(512, 2048, 50, 16)


def create(kind: str, **settings: Any) -> Network:
    """A network with every parameter seeded apart: the exporter would merge equal ones."""
    torch.manual_seed(0)
    network = tables.model_classes[kind](**settings).eval()
    for name, parameter in network.named_parameters():
        if parameter.dim() > 1:
            gain = 0.5 if "fsmn" in name or "linear_out" in name else 1
            parameter.normal_(0, gain * parameter[0].numel() ** -0.5)
        else:
            parameter.normal_("norm" in name and name.endswith("weight"), 0.05)
    return network


def encoder_settings(size: Size) -> dict[str, Any]:
    return {
        "output_size": size.width,
        "linear_units": size.hidden,
        "num_blocks": size.encoder_blocks,
        "kernel_size": KERNEL,
        "input_layer": "pe",
    }


def create_paraformer(kind: str, size: Size, vocabulary: int, **settings: Any) -> Network:
    predictor: dict[str, Any] = {
        "idim": size.width,
        "l_order": 1,
        "r_order": 1,
        "tail_threshold": 0.45,
    }
    if settings["predictor"] == "CifPredictorV3":
        predictor |= {"upsample_times": 3, "upsample_type": "cnn_blstm", "use_cif1_cnn": False}
    online = kind == "ParaformerStreaming"
    network = create(
        kind,
        input_size=FEATURES,
        vocab_size=vocabulary,
        ctc_weight=0.0,
        encoder_conf=encoder_settings(size) | ({"input_layer": "pe_online"} if online else {}),
        decoder_conf={
            "linear_units": size.hidden,
            "num_blocks": size.decoder_blocks,
            "att_layer_num": size.decoder_blocks,
            "kernel_size": KERNEL,
            "sanm_shfit": 5 * online,
        },
        predictor_conf=predictor,
        **settings,
    )
    network.predictor.cif_output.weight -= network.predictor.cif_output.weight.mean()
    network.predictor.cif_output.weight *= 0.5
    network.predictor.cif_output.bias.fill_(-1.1)  # about four tokens a second
    network.decoder.output_layer.bias[[1, 2, -1]] = -100  # <s>, </s> and <unk>
    return network


def paraformer_symbols() -> list[str]:
    prefixes = [prefix + "@@" for prefix in PREFIXES]
    return ["<blank>", "<s>", "</s>", *CHARACTERS, *WORDS, *prefixes, "<unk>"]


def build_paraformer(folder: Path, timestamps: bool) -> None:
    symbols = paraformer_symbols()
    parts = {
        "encoder": "SANMEncoder",
        "decoder": "ParaformerSANMDecoder",
        "predictor": "CifPredictorV3" if timestamps else "CifPredictorV2",
    }
    kind = "BiCifParaformer" if timestamps else "Paraformer"
    network = create_paraformer(kind, TINY, len(symbols), **parts)
    # Channel 0 holds a constant less its right neighbour, which is padding only at the last token.
    block, output = network.decoder.decoders[-1], network.decoder.output_layer
    block.norm2.weight[0], block.norm2.bias[0] = 0, 100
    block.self_attn.fsmn_block.weight[0, 0] = -torch.eye(KERNEL)[KERNEL // 2 + 1]
    last = network.decoder.decoders3[0]
    ending = network.decoder.after_norm(
        last.feed_forward(last.norm1(100 * torch.eye(TINY.width)[0]))
    )
    detect(output, symbols.index("</s>"), ending, least_cosine=0.95)
    output.bias[0] = -100
    export(network.export(**parts), folder / "model.onnx", acoustic("paraformer", symbols))
    write_symbols(folder, symbols)


def build_online_paraformer(folder: Path, size: Size) -> None:
    symbols = paraformer_symbols()
    parts = {
        "encoder": "SANMEncoderChunkOpt",
        "decoder": "ParaformerSANMDecoder",
        "predictor": "CifPredictorV2",
    }
    network = create_paraformer("ParaformerStreaming", size, len(symbols), **parts)
    encoder, decoder = network.export(**parts)
    if size == TINY:  # one unit of the predictor hears digital silence, and stops it firing
        silence = SILENCE.expand(1, 18, -1) * size.width**0.5
        heard = encoder(silence, torch.tensor([18]))[0][0, 9]
        convolution = encoder.predictor.cif_conv1d
        convolution.weight[0] = 0
        convolution.weight[0, :, 1], convolution.bias[0] = heard / heard.dot(heard), -0.6
        encoder.predictor.cif_output.weight[0, 0] = -100
    metadata = acoustic("paraformer", symbols) | {
        "encoder_output_size": size.width,
        "decoder_num_blocks": size.decoder_blocks,
        "decoder_kernel_size": KERNEL,
    }
    export(encoder, folder / "encoder.onnx", metadata)
    export(decoder, folder / "decoder.onnx", {})
    write_symbols(folder, symbols)


def build_sensevoice(folder: Path) -> None:
    tags = [*LANGUAGES, "NEUTRAL", "Speech", "withitn", "woitn"]
    symbols = ["<unk>", *CHARACTERS, *("▁" + word for word in WORDS), *PREFIXES]
    symbols += [f"<|{tag}|>" for tag in tags]
    network = create(
        "SenseVoiceSmall",
        input_size=FEATURES,
        vocab_size=len(symbols),
        encoder="SenseVoiceEncoderSmall",
        encoder_conf=encoder_settings(TINY) | {"tp_blocks": 1},
    )
    network.embed.weight.normal_(0, 10)
    network.embed.weight[0] = network.embed.weight[network.lid_dict["zh"]] + torch.randn(FEATURES)
    output = network.ctc.ctc_lo
    output.bias[0], output.bias[-len(tags) :] = 3, -100  # most frames are blank
    for name, parameter in network.named_parameters():
        if "fsmn" in name or "linear_out" in name:  # so that the tags' rows stay recognisable
            parameter *= 0.4
    queries = {tag: network.lid_dict[tag] for tag in LANGUAGES} | network.textnorm_dict
    for tag, query in (queries | {"NEUTRAL": 1, "Speech": 2}).items():
        rows = torch.randn(64, 20, FEATURES)
        rows[:, 0] = network.embed.weight[query]
        heard = network.encoder(rows, torch.full((64,), 20))[0][:, 0].mean(dim=0)
        detect(output, symbols.index(f"<|{tag}|>"), heard, least_cosine=0.8)
    metadata = acoustic("sense_voice_ctc", symbols) | {
        "normalize_samples": 0,
        "with_itn": network.textnorm_dict["withitn"],
        "without_itn": network.textnorm_dict["woitn"],
        **{f"lang_{language}": index for language, index in network.lid_dict.items()},
    }
    export(network.export(), folder / "model.onnx", metadata, outputs=1)
    write_symbols(folder, symbols)


def build_punctuation(folder: Path) -> None:
    units, marks = [*CHARACTERS, *WORDS, "<unk>"], ["<unk>", "_", "，", "。", "？", "、"]
    network = create(
        "CTTransformer",
        encoder="SANMEncoder",
        encoder_conf=encoder_settings(TINY) | {"input_size": TINY.width},
        vocab_size=len(units),
        punc_list=marks,
        embed_unit=TINY.width,
        att_unit=TINY.width,
    )
    ids = torch.randint(len(units), (64, 20))
    heard = network.encoder(network.embed(ids), torch.full((64,), 20))[0].mean(dim=(0, 1))
    leanings = torch.tensor([-100, 2, 0.5, 0, 0.3, -0.5])  # most units have no mark
    network.decoder.bias.copy_(leanings - network.decoder.weight @ heard)
    metadata = {
        "model_type": "ct_transformer",
        "tokens": "|".join(units),
        "punctuations": "|".join(marks),
        "vocab_size": len(units),
        "unk_symbol": "<unk>",
    }
    export(network.export(encoder="SANMEncoder"), folder / "model.onnx", metadata)


def detect(output: Network, index: int, direction: Tensor, least_cosine: float) -> None:
    """Make a symbol win exactly where the layer's input points in a direction."""
    output.weight[index] = 200 * direction / direction.norm() / len(direction) ** 0.5
    output.bias[index] = -200 * least_cosine


def acoustic(model_type: str, symbols: Sequence[str]) -> dict[str, object]:
    return {
        "model_type": model_type,
        "vocab_size": len(symbols),
        "lfr_window_size": STACKED,
        "lfr_window_shift": 6,
        "neg_mean": ",".join(f"{value:.3f}" for value in NEGATED_MEAN),
        "inv_stddev": ",".join(f"{value:.3f}" for value in INVERSE_DEVIATION),
    }


def export(
    network: Network, path: Path, metadata: Mapping[str, object], outputs: int | None = None
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    network.export_name = path.stem
    _onnx(network, export_dir=str(path.parent))
    model = onnx.load(path)
    if outputs:
        del model.graph.output[outputs:]
    onnx.helper.strip_doc_string(model)  # they hold this machine's paths
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)


def write_symbols(folder: Path, symbols: Sequence[str]) -> None:
    lines = (f"{symbol} {index}\n" for index, symbol in enumerate(symbols))
    (folder / "tokens.txt").write_text("".join(lines), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description="Build stand-ins for FunASR's models.")
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--full-size", action="store_true", help="build only online Paraformer, at its true size"
    )
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    folder = arguments.folder
    build_online_paraformer(folder / "paraformer-online", FULL if arguments.full_size else TINY)
    if not arguments.full_size:
        build_paraformer(folder / "paraformer", timestamps=False)
        build_paraformer(folder / "paraformer-timestamps", timestamps=True)
        build_sensevoice(folder / "sensevoice")
        build_punctuation(folder / "punctuation")


if __name__ == "__main__":
    main()
