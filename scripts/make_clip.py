"""Synthesises the two bundled clips. It needs `pip install piper-tts`.

One is what `make run` and the tests play. The other checks Whisper's short window. The Piper voices
were trained on public-domain recordings: LJ Speech, and two readers of LibriVox.
"""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

ROOT = Path(__file__).parent.parent

LJ = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
JOHN = "en/en_US/john/medium/en_US-john-medium.onnx"
CORI = "en/en_GB/cori/high/en_GB-cori-high.onnx"
RATE = 22_050  # of all three

HELLO = [
    (LJ, "Hello, this is a synthetic voice."),
    (LJ, "The words appear on the screen while I am still speaking."),
]
# Unlikely sentences, which a model has to hear because it cannot guess them.
CHECK = [
    (JOHN, "Seven."),
    (CORI, "Purple anvils rarely whistle."),
    (LJ, "Mister Okafor mailed nineteen wet ladders to Trondheim."),
    (JOHN, "Beneath the pharmacy, a cautious walrus was counting spoons, tulips and invoices."),
    (CORI, "Neither the bishop nor the plumber would juggle gravel before breakfast."),
    (LJ, "Then the orchard hiccuped, and forty violins left quietly by the north ferry."),
]


def write(lines: Sequence[tuple[str, str]], pause_seconds: float, path: Path, codec: str) -> None:
    pause = np.zeros(round(pause_seconds * RATE), np.int16)
    parts = [pause[: len(pause) // 3]]
    for name, sentence in lines:
        model, config = (hf_hub_download("rhasspy/piper-voices", name + e) for e in ("", ".json"))
        chunks = PiperVoice.load(model, config).synthesize(sentence, SynthesisConfig(volume=0.7))
        parts += [*(chunk.audio_int16_array for chunk in chunks), pause]
    frame = av.AudioFrame.from_ndarray(np.concatenate(parts)[None], format="s16", layout="mono")
    frame.sample_rate = RATE
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, rate=16_000, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = 24_000  # FLAC ignores it
        output.mux([*stream.encode(frame), *stream.encode(None)])


if __name__ == "__main__":
    write(HELLO, 0.9, ROOT / "examples/hello.flac", "flac")
    write(CHECK, 0.4, ROOT / "tritone/engine/families/whisper/check.ogg", "libopus")
