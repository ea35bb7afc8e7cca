"""Serves onnx-asr with an exported Parakeet, in the peers' environment."""

import sys

import onnx_asr
import onnxruntime as ort

from perf.peers.plain_server import serve


def main(folder: str) -> None:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnx_asr.load_model(
        "nemo-conformer-tdt",
        folder,
        quantization="int8",
        sess_options=options,
        providers=["CPUExecutionProvider"],
    )
    serve(model.recognize)


if __name__ == "__main__":
    main(sys.argv[1])
