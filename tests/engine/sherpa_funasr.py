"""What PyPI's sherpa-onnx makes of audio with FunASR's models: the reference for ours."""

import re

import numpy as np
import sherpa_onnx

TAIL_SAMPLES = 13_040  # its callers must pad a stream; this is as much as Tritone adds


class Reference:
    def __init__(self, folder, language="", itn=False):
        tokens, model = str(folder / "tokens.txt"), str(folder / "model.onnx")
        self._online = (folder / "encoder.onnx").exists()
        if self._online:
            graphs = str(folder / "encoder.onnx"), str(folder / "decoder.onnx")
            self._recognizer = sherpa_onnx.OnlineRecognizer.from_paraformer(tokens, *graphs)
        elif "<|zh|>" in (folder / "tokens.txt").read_text("utf-8"):
            self._recognizer = sherpa_onnx.OfflineRecognizer.from_sense_voice(
                model, tokens, language=language, use_itn=itn
            )
        else:
            self._recognizer = sherpa_onnx.OfflineRecognizer.from_paraformer(model, tokens)

    def result(self, audio):
        stream = self._recognizer.create_stream()
        stream.accept_waveform(16_000, np.pad(audio, (0, TAIL_SAMPLES * self._online)))
        if not self._online:
            self._recognizer.decode_stream(stream)
            return stream.result
        stream.input_finished()
        while self._recognizer.is_ready(stream):
            self._recognizer.decode_stream(stream)
        return self._recognizer.get_result_all(stream)

    def text(self, audio):
        return _text(self.result(audio))

    def batch_texts(self, clips):
        streams = [self._recognizer.create_stream() for _ in clips]
        for stream, clip in zip(streams, clips, strict=True):
            stream.accept_waveform(16_000, clip)
        self._recognizer.decode_streams(streams)
        return [_text(stream.result) for stream in streams]


def _text(result):
    """Without the markers, such as <unk>, that sherpa-onnx lets through."""
    return re.sub("<[^<>]+>", "", result.text).strip()
