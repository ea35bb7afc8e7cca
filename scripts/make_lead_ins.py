"""Synthesises the phrases behind which a stream's first turn is read again.

It needs `pip install piper-tts soxr` and the program espeak-ng. English has a Piper voice that was
trained on public-domain recordings. The other languages, those of Parakeet v3, have eSpeak's.
"""

import subprocess
from pathlib import Path

import av
import numpy as np
import numpy.typing as npt
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

TARGET = Path(__file__).parent.parent / "tritone/engine/families/lead_ins"
JOHN = "en/en_US/john/medium/en_US-john-medium.onnx"
VOICE_RATE, RATE = 22_050, 16_000
WAV_HEADER_BYTES = 44

# A question, since the turn is then heard as its answer.
PHRASES = {
    "bg": "Какъв е номерът?",
    "cs": "Jaké je to číslo?",
    "da": "Hvad er nummeret?",
    "de": "Wie ist die Nummer?",
    "el": "Ποιο είναι το νούμερο;",
    "en": "What is the number?",
    "es": "¿Cuál es el número?",
    "et": "Mis see number on?",
    "fi": "Mikä se numero on?",
    "fr": "Quel est le numéro ?",
    "hr": "Koji je to broj?",
    "hu": "Mi az a szám?",
    "it": "Qual è il numero?",
    "lt": "Koks yra numeris?",
    "lv": "Kāds ir numurs?",
    "mt": "X'inhu n-numru?",
    "nl": "Wat is het nummer?",
    "pl": "Jaki to numer?",
    "pt": "Qual é o número?",
    "ro": "Care este numărul?",
    "ru": "Какой это номер?",
    "sk": "Aké je to číslo?",
    "sl": "Kakšna je številka?",
    "sv": "Vad är numret?",
    "uk": "Який це номер?",
}


def say(language: str, phrase: str) -> npt.NDArray[np.int16]:
    if language != "en":
        wav = subprocess.check_output(["espeak-ng", "-v", language, "--stdout", phrase])
        return np.frombuffer(wav[WAV_HEADER_BYTES:], "<i2")
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", JOHN + e) for e in ("", ".json"))
    )
    chunks = voice.synthesize(phrase, SynthesisConfig(noise_scale=0.3, noise_w_scale=0))
    return np.concatenate([chunk.audio_int16_array for chunk in chunks])


def write(language: str, phrase: str) -> None:
    samples = soxr.resample(say(language, phrase).astype(np.float32), VOICE_RATE, RATE)
    samples /= np.abs(samples).max()
    loud = np.flatnonzero(np.abs(samples) > 0.01)
    trimmed = np.pad(samples[loud[0] : loud[-1]], RATE // 20)
    frame = av.AudioFrame.from_ndarray((trimmed * 23_000).astype(np.int16)[None], "s16", "mono")
    frame.sample_rate = RATE
    with av.open(str(TARGET / f"{language}.ulaw"), "w", format="mulaw") as output:
        stream = output.add_stream("pcm_mulaw", rate=RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        output.mux([*stream.encode(frame), *stream.encode(None)])


if __name__ == "__main__":
    for each in PHRASES.items():
        write(*each)
