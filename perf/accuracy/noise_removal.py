"""What the web page's noise removal does to accuracy, through its own audio path in Chromium.

python -m perf.accuracy.noise_removal record SPEECH FOLDER   in real time, about 15 minutes
python -m perf.accuracy.noise_removal score FOLDER [SERVER FLAGS]
python -m perf.accuracy.noise_removal cost SPEECH

A take is a share of the English utterances over one clip of `nonspeech/`. The browser's simulated
microphone plays it, and what the page's worker would send is saved. A capture that dropped audio is
thrown away, so repeat `record` until it prints nothing. It and `score` go on where they stopped.
"""

import asyncio
import json
import shutil
import statistics
import sys
import tempfile
import wave
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import product
from pathlib import Path

import click
import numpy as np
import scipy.signal
import soxr
from playwright.async_api import Browser, Page, async_playwright

from perf.accuracy.checks import Recording, Transcriber, recordings, texts
from perf.support.processes import CORES, ROOT, tritone
from tritone.bench.scoring import error_rate
from tritone_common.audio import SAMPLE_RATE, Samples
from tritone_common.audio.files import read_audio
from tritone_common.audio.pcm import to_s16le

LEVELS = {"clean": np.inf, "10 dB": 10, "0 dB": 0}  # the ratio of speech to noise
REMOVALS = ("off", "browser", "rnnoise")

_DEVICE_RATE = 48_000
_SPEECH_RMS = 0.04
_LEAD_SECONDS = 3
_PAUSE_SECONDS = 1
_MOST_SLIP_SECONDS = 0.03


def mixed(utterances: list[Recording], noise: Samples, decibels: float) -> Samples:
    """The noise goes on through the pauses, as in a room."""
    parts = [_silence(_LEAD_SECONDS)]
    for each in utterances:
        parts += [_scaled(each.samples, _SPEECH_RMS), _silence(_PAUSE_SECONDS)]
    speech = np.concatenate(parts)
    level = _SPEECH_RMS * 10 ** (-decibels / 20)
    return (speech + _scaled(np.resize(noise, len(speech)), level)).astype(np.float32)


def _silence(seconds: int) -> Samples:
    return np.zeros(seconds * SAMPLE_RATE, np.float32)


def _scaled(samples: Samples, rms: float) -> Samples:
    return samples * (rms / float(samples.std()))


def slip(played: Samples, recorded: Samples) -> float:
    """How far the delay between them moves, in seconds. A busy machine may drop audio."""
    delays, window, reach = [], 8 * SAMPLE_RATE, (_LEAD_SECONDS - 1) * SAMPLE_RATE
    for first in range(_LEAD_SECONDS * SAMPLE_RATE, len(played) - window, window):
        around = recorded[first - reach : first + window + reach]
        match = scipy.signal.correlate(around, played[first : first + window], "valid")
        delays.append(int(match.argmax()))
    return (max(delays) - min(delays)) / SAMPLE_RATE


@contextmanager
def page_server() -> Iterator[str]:
    """It only serves the page, so it has the cheapest model."""
    with tritone("serve", f"--model={ROOT}/tests/models/zipformer") as server:
        yield server.said["url"]


@asynccontextmanager
async def chromium(microphone: Samples) -> AsyncIterator[Browser]:
    with tempfile.NamedTemporaryFile(suffix=".wav") as played:
        with wave.open(played.name, "wb") as file:
            file.setparams((1, 2, _DEVICE_RATE, 0, "NONE", ""))
            file.writeframes(to_s16le(soxr.resample(microphone, SAMPLE_RATE, _DEVICE_RATE)))
        flags = ["--disable-gpu", "--use-fake-device-for-media-stream"]
        flags.append(f"--use-file-for-fake-audio-capture={played.name}%noloop")
        async with async_playwright() as playwright:
            program = shutil.which("chromium")
            yield await playwright.chromium.launch(executable_path=program, args=flags)


async def open_page(browser: Browser, url: str) -> Page:
    """Its policy lets only the worker compile WebAssembly."""
    page = await browser.new_page(permissions=["microphone"], bypass_csp=True)
    page.set_default_timeout(180_000)
    await page.add_init_script(path=Path(__file__).with_suffix(".js"))
    await page.goto(url)
    while await page.evaluate("fetch('page/rnnoise.js').then((response) => !response.ok)"):
        offer = await page.evaluate("fetch('page/offer').then((response) => response.json())")
        if (problem := offer["rnnoiseProblem"]) and "still downloading" not in problem:
            sys.exit(problem)
        await asyncio.sleep(1)
    return page


async def record_level(url: str, take: Path, level: str, audio: Samples, speech: Samples) -> None:
    """What is missing of it. RNNoise is given the same capture as no removal is."""

    async def capture(page: Page, removals: tuple[str, ...]) -> None:
        seconds = len(audio) / SAMPLE_RATE + 1
        await page.evaluate(f"capture('{removals[0]}', {seconds})")
        for removal in removals:
            await page.evaluate("send", removal == "rnnoise")
            async with page.expect_download() as saving:
                await page.evaluate("save()")
            saved = await (await saving.value).path()
            slipped = slip(speech, read_audio(saved))
            click.echo(f"{take.name}, {level}, {removal}: slipped {slipped:.3f} s")
            if slipped > _MOST_SLIP_SECONDS:
                return
            shutil.copyfile(saved, _file(take, level, removal))

    captures = [("off", "rnnoise"), ("browser",)]
    if missing := [each for each in captures if not _file(take, level, each[-1]).exists()]:
        async with chromium(audio) as browser:
            pages = [await open_page(browser, url) for _ in missing]
            await asyncio.gather(*map(capture, pages, missing))


async def record_take(url: str, take: Path, said: list[Recording], noise: Samples) -> None:
    audio = {level: mixed(said, noise, decibels) for level, decibels in LEVELS.items()}
    await asyncio.gather(
        *(record_level(url, take, *each, audio["clean"]) for each in audio.items())
    )


def _file(take: Path, level: str, removal: str) -> Path:
    return take / f"{level}, {removal}.wav"


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--every", default=2, help="Take one English utterance in so many.")
@click.option("--only", default="", help="Record only the takes whose noise has this in its name.")
def record(speech: Path, folder: Path, every: int, only: str) -> None:
    utterances = recordings(speech / "en")[::every]
    noises = sorted((speech / "nonspeech").glob("*.flac"))
    with page_server() as url:
        for index, noise in enumerate(noises):
            if only not in noise.stem:
                continue
            said = utterances[index :: len(noises)]
            (take := folder / noise.stem).mkdir(parents=True, exist_ok=True)
            (take / "reference.txt").write_text(" ".join(each.text for each in said))
            asyncio.run(record_take(url, take, said, read_audio(noise)))


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("flags", nargs=-1)
def score(folder: Path, flags: tuple[str, ...]) -> None:
    takes = sorted(each.parent for each in folder.glob("*/reference.txt"))
    with tritone("serve", "--max-delay=600", *flags, cores=len(CORES)) as server:
        heard = [_heard(take, server.said["url"], " ".join(flags)) for take in takes]
    references = [(take / "reference.txt").read_text() for take in takes]
    click.echo(f"Errors by take: {', '.join(take.name for take in takes)}")
    for level, removal in product(LEVELS, REMOVALS):
        said = [each[_file(folder, level, removal).stem] for each in heard]
        by_take = [error_rate([a], [b]).errors for a, b in zip(references, said, strict=True)]
        click.echo(f"{level:6} {removal:8} {error_rate(references, said)} {by_take}")


def _heard(take: Path, url: str, flags: str) -> dict[str, str]:
    """With the options of the page's own stream, but for the language, which is given."""
    kept = take / "heard.json"
    by_flags: dict[str, dict[str, str]] = json.loads(kept.read_text()) if kept.exists() else {}
    if flags not in by_flags:
        files = [_file(take, *each) for each in product(LEVELS, REMOVALS)]
        transcribe = Transcriber(url, {"language": "en"}, live=True)
        said = asyncio.run(texts(transcribe, [Recording(read_audio(file)) for file in files]))
        by_flags[flags] = {file.stem: text for file, text in zip(files, said, strict=True)}
        kept.write_text(json.dumps(by_flags))
    return by_flags[flags]


@main.command()
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
def cost(speech: Path) -> None:
    noise = read_audio(max((speech / "nonspeech").glob("*.flac")))
    audio = mixed(recordings(speech / "en")[:3], noise, LEVELS["10 dB"])
    parts = {"RNNoise": "denoise()", "All, with it": "send(true)", "All, without": "send(false)"}

    async def measure(url: str) -> None:
        async with chromium(audio) as browser:
            page = await open_page(browser, url)
            await page.evaluate("capture('off', 10)")
            click.echo(f"The device gives {await page.evaluate('captured.rate')} Hz")
            for name, call in parts.items():
                median = statistics.median([await page.evaluate(call) for _ in range(5)])
                click.echo(f"{name}: {median:.2f} ms for a frame of 10 ms")

    with page_server() as url:
        asyncio.run(measure(url))


if __name__ == "__main__":
    main()
