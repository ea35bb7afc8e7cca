"""The microphone, through PortAudio."""

import warnings
from collections.abc import Iterator
from typing import Any

from tritone_common.audio import SAMPLE_RATE
from tritone_common.protocol.errors import TritoneError

_BLOCK_S = 0.05
_BUFFER_S = 0.5  # how long the reader may be kept away; blocks still come as they are recorded


class Microphone:
    """Audio for `stream`. It records while it is iterated over: 16-bit mono at `sample_rate`.

    `device` is a number or part of a name. Failures are TritoneErrors with the code `microphone`.
    """

    def __init__(self, device: int | str | None = None) -> None:
        sounddevice = _port_audio()
        if not self.devices():
            raise TritoneError("microphone", "no microphone was found")
        try:
            found = sounddevice.query_devices(device, "input")
        except (ValueError, sounddevice.PortAudioError):
            choices = ", ".join(f"{number} ({name})" for number, name in self.devices().items())
            wanted = "is the default" if device is None else f"matches {device!r}"
            message = f"no single microphone {wanted}; choose from {choices}"
            raise TritoneError("microphone", message) from None
        self.name: str = found["name"]
        self.sample_rate = SAMPLE_RATE
        self._settings = {"device": found["index"], "channels": 1, "dtype": "int16"}
        try:
            sounddevice.check_input_settings(samplerate=SAMPLE_RATE, **self._settings)
        except sounddevice.PortAudioError:
            self.sample_rate = round(found["default_samplerate"])

    @staticmethod
    def devices() -> dict[int, str]:
        """The names of the devices that can record, by number."""
        found = _port_audio().query_devices()
        return {each["index"]: each["name"] for each in found if each["max_input_channels"]}

    def __iter__(self) -> Iterator[bytes]:
        sounddevice = _port_audio()
        block = round(self.sample_rate * _BLOCK_S)
        try:
            with sounddevice.RawInputStream(
                self.sample_rate, block, latency=_BUFFER_S, **self._settings
            ) as recording:
                while True:
                    audio, overflowed = recording.read(block)
                    if overflowed:
                        warnings.warn("some audio from the microphone was lost", stacklevel=1)
                    yield bytes(audio)
        except sounddevice.PortAudioError as error:
            message = f"cannot record from {self.name}: {error.args[0]}"
            raise TritoneError("microphone", message) from None


def _port_audio() -> Any:
    try:
        import sounddevice
    except ModuleNotFoundError:
        message = "the microphone needs an extra: install 'tritone-client[microphone]'"
        raise TritoneError("microphone", message) from None
    except OSError:
        message = "PortAudio is not installed; on Debian or Ubuntu: apt install libportaudio2"
        raise TritoneError("microphone", message) from None
    return sounddevice
