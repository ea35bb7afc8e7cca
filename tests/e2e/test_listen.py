"""`tritone listen`, through the real PortAudio, with ALSA reading a file as its microphone."""

import ctypes.util
import os
import re
import signal
import subprocess

import pytest

from tests.support.audio import CLIP_SENTENCES, pcm16, plain, read, silence
from tests.support.servers import TRITONE, run_tritone

has_port_audio = ctypes.util.find_library("portaudio") is not None
needs_port_audio = pytest.mark.skipif(not has_port_audio, reason="needs libportaudio2")


@needs_port_audio
def test_words_appear_until_ctrl_c(server, tmp_path):
    recording = tmp_path / "microphone.raw"
    recording.write_bytes(pcm16(read()) + pcm16(silence(600)))
    device = (
        f'pcm.default {{ type file slave.pcm {{ type null }} file /dev/null infile "{recording}" }}'
    )
    (tmp_path / "alsa.conf").write_text(device)
    with subprocess.Popen(
        [*TRITONE, "listen", "--server", server.url, "--language=en"],
        env=os.environ | {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        lines = [process.stdout.readline() for _ in CLIP_SENTENCES]
        process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert [plain(line) for line in lines] == [plain(each) for each in CLIP_SENTENCES]
    assert process.returncode == 0


def test_what_is_missing_is_said_in_one_line():
    result = run_tritone("listen", "--microphone=no such thing")
    assert result.returncode == 1
    cause = "no (single )?microphone" if has_port_audio else "PortAudio is not installed"
    assert re.match(f"Error: {cause}", result.stderr.splitlines()[-1])
