"""Builds a Zipformer transducer with seeded random weights, through its makers' exporter.

The stand-in has the true architecture and files. Its text is nonsense, but depends on the audio
and comes at the pace of speech. In an environment of its own, from the repository's root:

    pip install torch==2.13.0 onnx onnxruntime sentencepiece kaldi-native-fbank
    pip install --no-deps zipformer==0.1.3
    python -m scripts.build_zipformer tests/models/zipformer
    python -m scripts.build_zipformer tests/models/zipformer-offline --offline
    python -m scripts.build_zipformer build/zipformer-66m --size 66m
"""

import argparse
import io
import os
import re
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import kaldi_native_fbank as knf
import numpy as np
import numpy.typing as npt
import sentencepiece
import torch

SAMPLE_RATE = 16_000

TRAINING_ONLY = (
    "atdataset",
    "kaldialign",
    "kaldifst",
    "onnxconverter_common",
    "ssentencepiece",
    "torch.utils.tensorboard",
    "torchaudio",
    "tqdm",
)
STREAMING = "--causal 1 --chunk-size 16 --left-context-frames 128"
SIZES = {  # the number of tokens, and the exporter's flags
    "tiny": (
        128,
        "--num-encoder-layers 1,1 --downsampling-factor 1,2 --feedforward-dim 64,96 --num-heads 2 "
        "--encoder-dim 32,48 --encoder-unmasked-dim 32 --query-head-dim 8 --value-head-dim 4 "
        "--cnn-module-kernel 15,7 --decoder-dim 32 --joiner-dim 32",
    ),
    "66m": (500, ""),
}
TOKENS_PER_FRAME = 4 / 25
SUBSAMPLING = 4


def import_exporter() -> Any:
    os.environ["K2_ONNX_EXPORT"] = "1"
    sys.modules.update({name: mock.MagicMock() for name in TRAINING_ONLY})
    from zipformer.bin import export

    return export


def write_vocabulary(folder: Path, size: int) -> None:
    """Word pieces of the licence, read forwards and backwards so that there are enough."""
    text = (Path(__file__).parents[1] / "LICENSE").read_text().upper()
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(re.findall("[A-Z]+", text + text[::-1])),
        model_writer=model,
        vocab_size=size,
        character_coverage=1.0,
        user_defined_symbols=["<blk>", "<sos/eos>"],
        unk_id=2,
        bos_id=-1,
        eos_id=-1,
        normalization_rule_name="identity",
        num_threads=1,
        minloglevel=2,
    )
    (folder / "bpe.model").write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    lines = (f"{pieces.id_to_piece(index)} {index}\n" for index in range(size))
    (folder / "tokens.txt").write_text("".join(lines), "utf-8")


def babble() -> npt.NDArray[np.float32]:
    """Twenty seconds of buzzing syllables and pauses, to calibrate on."""
    random = np.random.default_rng(0)
    length = SAMPLE_RATE // 5
    hertz = np.fft.rfftfreq(length, 1 / SAMPLE_RATE)
    syllables = []
    for _ in range(100):
        source = random.normal(0, 0.05, length)
        source[:: random.integers(60, 180)] += random.choice([0, 1, 1])
        formants = random.uniform([250, 900, 2200], [900, 2200, 6000])
        tract = sum(1 / (1 + ((hertz - peak) / 150) ** 2) / peak for peak in formants)
        sound = np.fft.irfft(np.fft.rfft(source) * tract) * np.hanning(length)
        level = random.choice([0, 0.02, 0.05, 0.1])
        hiss = random.normal(0, 10 ** random.uniform(-6, -2.5), length)
        syllables.append(level * sound / sound.std() + hiss)
    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins, options.mel_opts.high_freq = 0, 80, -400
    filterbank = knf.OnlineFbank(options)
    filterbank.accept_waveform(SAMPLE_RATE, np.concatenate(syllables).tolist())
    return np.array(list(map(filterbank.get_frame, range(filterbank.num_frames_ready))), np.float32)


def reseed(model: Any) -> None:
    """Layers start as copies of each other, and so weak that their caches would hardly matter."""
    for name, weight in model.named_parameters():
        if name.endswith("weight"):
            weight.normal_(0, 0.6 * weight[0].numel() ** -0.5)
        else:
            weight.add_(0.05 * torch.randn_like(weight))


def standardise(projection: Any, inputs: Any, deviation: float) -> None:
    projection.weight.mul_(deviation / projection(inputs).std(dim=0)[:, None])
    projection.bias.sub_(projection(inputs).mean(dim=0))


def calibrate(model: Any) -> None:
    """Make the joiner hear the audio: its first unit follows loudness, and holds back blank."""
    frames = torch.from_numpy(babble())
    embedded, lengths = model.encoder_embed(frames[None], torch.tensor([len(frames)]))
    encoded = model.encoder(embedded.permute(1, 0, 2), lengths)[0][:, 0]
    contexts = torch.randint(model.decoder.vocab_size, (1000, model.decoder.context_size))
    joiner = model.joiner
    standardise(joiner.encoder_proj, encoded, 0.8)
    standardise(joiner.decoder_proj, model.decoder(contexts, need_pad=False)[:, 0], 1.0)

    loudness = frames.mean(dim=1)[SUBSAMPLING::SUBSAMPLING][: len(encoded)]
    centred = encoded - encoded.mean(dim=0)
    covariance = centred.T @ centred
    ridge = 0.3 * covariance.diag().mean() * torch.eye(len(covariance))
    joiner.encoder_proj.weight[0] = torch.linalg.solve(covariance + ridge, centred.T @ loudness)
    standardise(joiner.encoder_proj, encoded, 0.8)
    joiner.decoder_proj.weight[0] = joiner.decoder_proj.bias[0] = 0

    output = joiner.output_linear
    output.weight.mul_(10)  # as sure of itself as a trained model
    output.weight[:3] = output.weight[:, 0] = 0
    output.weight[0, 0] = -10
    projected = joiner.encoder_proj(encoded)
    low, high = -50.0, 50.0
    for _ in range(12):
        output.bias[0] = middle = (low + high) / 2
        too_many = count_tokens(model, projected) > TOKENS_PER_FRAME * len(projected)
        low, high = (middle, high) if too_many else (low, middle)


def count_tokens(model: Any, projected: Any) -> int:
    size: int = model.decoder.context_size
    tokens = [-1] * (size - 1) + [0]
    for frame in projected:
        decoded = model.decoder(torch.tensor([tokens[-size:]]), need_pad=False)[0, 0]
        logits = model.joiner.output_linear(torch.tanh(frame + model.joiner.decoder_proj(decoded)))
        if token := int(logits.argmax()):
            tokens.append(token)
    return len(tokens) - size


def build(folder: Path, size: str, offline: bool) -> None:
    export = import_exporter()
    vocabulary_size, flags = SIZES[size]
    flags += " --use-ctc 0 --export-fp16 0 " + ("--chunk-size -1" if offline else STREAMING)
    params = export.get_params()
    params.update(vars(export.get_parser().parse_args(flags.split())))
    params.update(blank_id=0, sos_id=1, eos_id=1, vocab_size=vocabulary_size, exp_dir=folder)
    params.suffix = "random"
    params.enable_int8_quantization = size != "tiny"  # what sherpa-onnx runs in benchmarks

    folder.mkdir(parents=True, exist_ok=True)
    write_vocabulary(folder, vocabulary_size)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = export.get_model(params).eval()
    reseed(model)
    calibrate(model)
    write = export.export_onnx_transducer if offline else export.export_onnx_streaming_transducer
    trace = torch.onnx.export
    with mock.patch("torch.onnx.export", lambda *args, **more: trace(*args, **more, dynamo=False)):
        write(params, model)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=SIZES, default="tiny")
    parser.add_argument("--offline", action="store_true", help="the non-streaming architecture")
    arguments = parser.parse_args()
    with torch.no_grad():
        build(arguments.folder, arguments.size, arguments.offline)


if __name__ == "__main__":
    main()
