"""Synthesises the clip that `make run` and the tests play. It needs `pip install piper-tts`.

The voice is Piper's en_US-ljspeech-medium, trained on the public-domain LJ Speech recordings.
"""

from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
CLIP = Path(__file__).parent.parent / "examples/hello.flac"
SENTENCES = [
    "Hello, this is a synthetic voice.",
    "The words appear on the screen while I am still speaking.",
]
PAUSE_SECONDS = 0.9


def main() -> None:
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = PiperVoice.load(model, config)
    rate = voice.config.sample_rate
    pause = np.zeros(round(PAUSE_SECONDS * rate), np.int16)
    parts = [pause[: len(pause) // 3]]
    for sentence in SENTENCES:
        chunks = voice.synthesize(sentence, SynthesisConfig(volume=0.7))
        parts += [*(chunk.audio_int16_array for chunk in chunks), pause]
    frame = av.AudioFrame.from_ndarray(np.concatenate(parts)[None], format="s16", layout="mono")
    frame.sample_rate = rate
    with av.open(str(CLIP), "w") as output:
        stream = output.add_stream("flac", rate=16_000, layout="mono")
        output.mux([*stream.encode(frame), *stream.encode(None)])


if __name__ == "__main__":
    main()
