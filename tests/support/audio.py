"""The bundled clip of synthetic speech, and small helpers for audio."""

import json
import re
from pathlib import Path

import av
import numpy as np

RATE = 16_000
CLIP = Path(__file__).parent.parent.parent / "examples/hello.flac"
CLIP_SENTENCES = [
    "Hello, this is a synthetic voice.",
    "The words appear on the screen while I am still speaking.",
]
CLIP_TEXT = " ".join(CLIP_SENTENCES)


def read(path=CLIP):
    """A 16 kHz mono 16-bit file as float32."""
    with av.open(str(path)) as container:
        frames = [frame.to_ndarray()[0] for frame in container.decode(audio=0)]
    return np.concatenate(frames).astype(np.float32) / 32768


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def pcm16(samples):
    return (samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def plain(text):
    """The words without case or punctuation."""
    return re.findall(r"[\w']+", text.lower())


def utterances(folder):
    """The (samples, reference) pairs of a folder of the `speech` fixture, lazily."""
    for line in (folder / "manifest.jsonl").read_text("utf-8").splitlines():
        entry = json.loads(line)
        yield read(folder / entry["audio_filepath"]), entry["text"]
