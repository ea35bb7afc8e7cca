"""Exports Parakeet TDT from `transformers` for onnx-asr, in the peers' environment.

    python -m perf.peers.export_parakeet MODEL FOLDER

The graphs have the inputs and outputs of NeMo's own export, and ONNX Runtime's dynamic int8.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

# Not the convolutions, whose int8 form is the slower: with it onnx-asr takes half as long again.
_QUANTIZED = ["MatMul", "LSTM"]


class Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder, self.projector = model.encoder, model.encoder_projector

    def forward(self, features: Any, lengths: Any) -> tuple[Any, Any]:
        exists = torch.arange(features.shape[2]) < lengths[:, None]
        encoded = self.encoder(features.transpose(1, 2), exists)
        projected = self.projector(encoded.last_hidden_state)
        return projected.transpose(1, 2), encoded.attention_mask.sum(1)


class DecoderJoint(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder, self.joint = model.decoder, model.joint

    def forward(self, frame: Any, token: Any, count: Any, hidden: Any, cell: Any) -> Any:
        decoded, state = self.decoder.lstm(self.decoder.embedding(token), (hidden, cell))
        logits = self.joint(self.decoder.decoder_projector(decoded), frame.transpose(1, 2))
        return logits, count + 0, *state  # an unused input would not be exported


def export(
    module: Any, inputs: dict[str, Any], outputs: list[str], target: Path, **options: Any
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        fp32 = str(Path(scratch, target.name))
        names = {"input_names": list(inputs), "output_names": outputs}
        torch.onnx.export(
            module.eval(), tuple(inputs.values()), fp32, dynamo=False, **names, **options
        )
        quantize_dynamic(fp32, target, op_types_to_quantize=_QUANTIZED, per_channel=True)


def main(source: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    model = transformers.ParakeetForTDT.from_pretrained(source, attn_implementation="eager").eval()
    config, bins = model.config, model.config.encoder_config.num_mel_bins
    export(
        Encoder(model),
        {"audio_signal": torch.randn(2, bins, 200), "length": torch.tensor([200, 150])},
        ["outputs", "encoded_lengths"],
        folder / "encoder-model.int8.onnx",
        dynamic_axes={"audio_signal": {0: "N", 2: "T"}, "length": {0: "N"}},
    )
    state = (config.num_decoder_layers, 1, config.decoder_hidden_size)
    export(
        DecoderJoint(model),
        {
            "encoder_outputs": torch.zeros(1, config.decoder_hidden_size, 1),
            "targets": torch.tensor([[0]]),
            "target_length": torch.tensor([1]),
            "input_states_1": torch.zeros(state),
            "input_states_2": torch.zeros(state),
        },
        ["outputs", "prednet_lengths", "output_states_1", "output_states_2"],
        folder / "decoder_joint-model.int8.onnx",
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    symbols = [*tokenizer.convert_ids_to_tokens(list(range(config.blank_token_id))), "<blk>"]
    (folder / "vocab.txt").write_text("".join(f"{each} {n}\n" for n, each in enumerate(symbols)))
    (folder / "config.json").write_text(json.dumps({"features_size": bins}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
