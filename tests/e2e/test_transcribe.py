"""`tritone transcribe`, as it is run from a shell."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.client.recordings import FORMATS, HEADERLESS
from tests.support.audio import CLIP, CLIP_TEXT, plain, read
from tests.support.servers import MODELS, TRITONE, Gateway, free_ports, run_tritone
from tritone.cli import main

WORDS = plain(CLIP_TEXT)


def transcribe(*arguments):
    return CliRunner().invoke(main, ["transcribe", *map(str, arguments)], catch_exceptions=False)


def test_every_format_is_written_and_a_bad_file_stops_no_other(server, tmp_path):
    (tmp_path / "notes.mp3").write_text("These are not the recordings.")
    shutil.copy(CLIP, tmp_path / "a talk.v2.flac")
    files, out = [tmp_path / "notes.mp3", tmp_path / "a talk.v2.flac"], tmp_path / "out"
    result = transcribe("--server", server.url, "--format=text,json,srt,vtt", "-o", out, *files)

    assert result.exit_code == 1
    assert "notes.mp3: this is not audio" in result.stderr
    written = {path.name.removeprefix("a talk.v2."): path.read_text() for path in out.iterdir()}
    assert written.keys() == {"txt", "json", "srt", "vtt"}
    assert plain(written["txt"]) == WORDS
    (final,) = json.loads(written["json"])["finals"]
    assert plain(" ".join(word["word"] for word in final["words"])) == WORDS
    assert re.match(r"1\n00:00:00,\d+ --> 00:00:0\d,\d+\nHello", written["srt"])
    assert written["vtt"].startswith("WEBVTT\n\n00:00:00.")


def test_a_folder_from_a_pbx_is_read_and_half_an_mp3_is_reported(server, tmp_path):
    (calls := tmp_path / "calls").mkdir()
    shutil.copy(Path(__file__).parent / "hello.gsm", calls)  # the first sentence, by libgsm
    for suffix in ("ulaw", "sln"):
        (calls / f"hello.{suffix}").write_bytes(HEADERLESS[suffix](read()))
    mp3 = FORMATS["mp3"](read())
    (calls / "half.mp3").write_bytes(mp3[: len(mp3) // 2])
    (calls / "hello.vox").touch()
    result = transcribe("--server", server.url, "--language=en", "-o", tmp_path, calls)

    assert result.exit_code == 1
    assert "hello.vox: .vox is not known as audio or video" in result.stderr
    assert re.search(r"half.mp3: the file is truncated: it holds 3\.\d s of 7\.\d s", result.stderr)
    written = {path.stem: plain(path.read_text()) for path in tmp_path.glob("*.txt")}
    whole = dict.fromkeys(["hello.ulaw", "hello.sln"], WORDS)
    assert written.pop("hello.gsm")[-5:] == WORDS[1:6]  # the codec blurs "hello" for this model
    assert written == whole | {"half": WORDS[:6]}


def test_several_files_take_turns_where_a_key_allows_one_stream(server, tmp_path):
    (tmp_path / "keys").write_text("one secret 1\n")
    files = [shutil.copy(CLIP, tmp_path / f"{name}.flac") for name in "abc"]
    with Gateway(f"--triton={server.grpc}", "--api-keys-file", tmp_path / "keys") as gateway:
        result = transcribe("--server", gateway.url, "--api-key=secret", *files)
    assert re.findall(r"(\w)\.flac <==\nHello", result.stdout) == ["a", "b", "c"]


def test_a_pipe_goes_in_and_only_the_text_comes_out(server):
    command = [*TRITONE, "transcribe", f"--server=grpc://{server.grpc}", "--hotword=voice", "-"]
    result = subprocess.run(command, input=CLIP.read_bytes(), capture_output=True, timeout=120)
    assert (plain(result.stdout.decode()), result.stderr, result.returncode) == (WORDS, b"", 0)


@pytest.mark.parametrize("address", ["{0.url}", "grpc://{0.grpc}"])
def test_phrases_are_replaced(server, address):
    pairs = ["--replace=synthetic voice:robot", "--replace=hello"]
    result = transcribe("--server", address.format(server), *pairs, CLIP)
    assert result.stdout.lower().startswith("this is a robot")


def test_live_text_grows_on_a_terminal(server):
    screen, terminal = pty.openpty()
    command = [*TRITONE, "transcribe", "--live", "--server", server.url, CLIP]
    with subprocess.Popen(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as output, pytest.raises(OSError):  # at its end
            while True:
                shown += output.read(4096)
    partial = r"\x1b\[2m.*?\x1b\[0m"  # dim
    assert re.search(partial, shown.decode())
    assert plain(re.sub(rf"{partial}|\x1b\[[\d;?]*\w", " ", shown.decode())) == WORDS
    assert process.returncode == 0


def test_without_a_server_it_starts_its_own():
    result = run_tritone("transcribe", "--model", MODELS / "zipformer", "--format=json", CLIP)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["finals"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "cannot connect to 127.0.0.1"),
        (["--format=docx"], "choose from text, json, srt, vtt"),
        (["--final-model=other"], "--final-model is for a private server"),
        (["--server=ftp://example"], "the URL must look like"),
        (["--hotwords-file", CLIP], "not text in a known encoding"),
        (["--format=srt", CLIP.parent / ".." / "examples" / CLIP.name], "the same file"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause):
    result = transcribe(f"--server=127.0.0.1:{free_ports(1)[0]}", *arguments, CLIP)
    assert result.exit_code != 0
    assert cause in result.stderr.splitlines()[-1]
