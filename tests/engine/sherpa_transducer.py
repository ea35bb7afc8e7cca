"""PyPI's sherpa-onnx as the reference for the transducer stand-ins."""

import tempfile

import numpy as np
import sherpa_onnx
from sentencepiece import SentencePieceProcessor

from tests.support.audio import RATE

PADDING = 10_400  # a window of 45 frames, and 20 more
HOTWORDS = ["FILE NOTICE", "MODIFY THE COPY", "GRANT", "WITH LICENSE", "INCLUDE"]
SEARCHES = {
    "greedy": {},
    "beam": {"beam_size": 4},
    "hotwords": {"hotwords": HOTWORDS},
    "boosts": {"beam_size": 7, "hotwords": [{"phrase": "GRANT", "boost": 3}, "COPY THE"]},
}


class Sherpa:
    def __init__(self, folder, options, recognizer=None):
        self.streams = "offline" not in folder.name
        self.recognizer = recognizer or self._transducer(folder, options)
        self.hotwords = "/".join(
            each if isinstance(each, str) else f"{each['phrase']} :{1.5 * each['boost']}"
            for each in options.get("hotwords", ())
        )

    def _transducer(self, folder, options):
        kind = sherpa_onnx.OnlineRecognizer if self.streams else sherpa_onnx.OfflineRecognizer
        pieces = SentencePieceProcessor(model_file=str(folder / "bpe.model"))
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as scores:
            for index in range(len(pieces)):
                print(pieces.id_to_piece(index), pieces.get_score(index), file=scores, flush=True)
            return kind.from_transducer(
                tokens=str(folder / "tokens.txt"),
                encoder=str(folder / "encoder-random.onnx"),
                decoder=str(folder / "decoder-random.onnx"),
                joiner=str(folder / "joiner-random.onnx"),
                decoding_method="modified_beam_search" if options else "greedy_search",
                max_active_paths=options.get("beam_size", 4),
                modeling_unit="bpe",
                bpe_vocab=scores.name,
            )

    def tokens(self, audio):
        """Each token's piece and start."""
        recognizer = self.recognizer
        stream = recognizer.create_stream(*filter(None, [self.hotwords]))
        stream.accept_waveform(RATE, np.pad(audio, (0, PADDING if self.streams else 0)))
        if self.streams:
            stream.input_finished()
            while recognizer.is_ready(stream):
                recognizer.decode_stream(stream)
            result = recognizer.get_result_all(stream)
        else:
            recognizer.decode_stream(stream)
            result = stream.result
        return list(zip(result.tokens, (round(t, 2) for t in result.timestamps), strict=True))
