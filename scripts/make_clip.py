"""Synthesises the bundled clips. It needs `pip install piper-tts`.

The examples and the tests play two. The third checks Whisper's short window. The Piper voices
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
CALL = [  # with a card number that payment systems keep for tests
    (LJ, "Good morning. How would you like to pay?"),
    (JOHN, "Please put the twenty five dollars on my card."),
    (LJ, "Of course. Go ahead when you are ready."),
    (JOHN, "Four, zero, one, two."),
    (JOHN, "Eight, eight, eight, eight."),
    (JOHN, "Eight, eight, eight, eight."),
    (JOHN, "One, eight, eight, one."),
    (LJ, "Thank you. Your order will arrive on March third."),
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


def write(
    lines: Sequence[tuple[str, str]], pause_seconds: float, path: Path, sides: Sequence[str] = ()
) -> None:
    """With `sides`, each of those two voices gets a channel of its own."""
    pause = np.zeros((round(pause_seconds * RATE), len(sides) or 1), np.int16)
    parts = [pause[: len(pause) // 3]]
    for name, sentence in lines:
        model, config = (hf_hub_download("rhasspy/piper-voices", name + e) for e in ("", ".json"))
        chunks = PiperVoice.load(model, config).synthesize(sentence, SynthesisConfig(volume=0.7))
        channels = np.array([name == side for side in sides] or [True], np.int16)
        parts += [*(chunk.audio_int16_array[:, None] * channels for chunk in chunks), pause]
    layout = "stereo" if sides else "mono"
    frame = av.AudioFrame.from_ndarray(np.concatenate(parts).reshape(1, -1), "s16", layout)
    frame.sample_rate = RATE
    with av.open(str(path), "w") as output:
        codec = "flac" if path.suffix == ".flac" else "libopus"
        stream = output.add_stream(codec, rate=16_000, layout=layout)
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = 24_000 * pause.shape[1]  # FLAC ignores it
        output.mux([*stream.encode(frame), *stream.encode(None)])


if __name__ == "__main__":
    write(HELLO, 0.9, ROOT / "examples/hello.flac")
    write(CHECK, 0.4, ROOT / "tritone/engine/families/whisper/check.ogg")
    write(CALL, 0.9, ROOT / "examples/call.ogg", sides=(LJ, JOHN))
