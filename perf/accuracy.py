"""Whisper's error rates on the tuned path, against the full window in fp32, and with hotwords.

python -m perf.accuracy SPEECH [--only reference|tuned|hotwords] [--model MODEL]
"""

import argparse
import asyncio
import random
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import numpy as np
import wordfreq

from perf.processes import CORES, tritone
from tritone.bench.manifest import Utterance, read_manifest
from tritone.bench.scoring import error_rate
from tritone_client import AsyncClient, Final
from tritone_client._audio import SAMPLE_RATE, Samples, read_audio
from tritone_client._triton import Triton

Transcribe = Callable[[Samples], Awaitable[str]]

LANGUAGES = {"en": "English", "zh": "Mandarin", "other": "German and Spanish"}
RARE_ZIPF = 3  # once in a million words
AT_ONCE = 4


def offline(triton: Triton, **options: object) -> Transcribe:
    async def transcribe(samples: Samples) -> str:
        return " ".join(final.text for final in await triton.recognize(samples, options))

    return transcribe


def live(url: str) -> Transcribe:
    async def transcribe(samples: Samples) -> str:
        # Finals do not depend on the pace, so there is no need to wait.
        async with AsyncClient(url).stream(samples) as stream:
            return " ".join([event.text async for event in stream if isinstance(event, Final)])

    return transcribe


async def read_all(utterances: Sequence[Utterance], transcribe: Transcribe) -> list[str]:
    room = asyncio.Semaphore(AT_ONCE)

    async def read(utterance: Utterance) -> str:
        async with room:
            return await transcribe(read_audio(utterance.path))

    return await asyncio.gather(*map(read, utterances))


async def report_languages(speech: Path, label: str, transcribe: Transcribe) -> None:
    for folder, name in LANGUAGES.items():
        utterances = read_manifest(speech / folder / "manifest.jsonl")
        texts = await read_all(utterances, transcribe)
        rate = error_rate(
            [each.text for each in utterances], texts, utterances[0].language or folder
        )
        print(f"{label}, {name}: {rate}", flush=True)


def is_rare(word: str) -> bool:
    return word.isalpha() and word.isascii() and wordfreq.zipf_frequency(word, "en") < RARE_ZIPF


def count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[a-z']+", text.lower()))


async def report_hotwords(speech: Path, triton: Triton) -> None:
    utterances = read_manifest(speech / "en/manifest.jsonl")
    references = [each.text for each in utterances]
    said = count_words(" ".join(references))
    rare = sorted(filter(is_rare, said))
    unsaid = [w for w in wordfreq.top_n_list("en", 100_000) if is_rare(w) and w not in said]
    irrelevant = random.Random(0).sample(unsaid, 100)
    for name, hotwords in {"No": [], "Rare": rare, "Irrelevant": irrelevant}.items():
        texts = await read_all(utterances, offline(triton, hotwords=hotwords))
        missed = sum(
            (count_words(reference) - count_words(text))[word]
            for reference, text in zip(references, texts, strict=True)
            for word in rare
        )
        print(
            f"{name} hotwords ({len(hotwords)}): {error_rate(references, texts, 'en')}; "
            f"{missed} of {sum(said[word] for word in rare)} rare words missed",
            flush=True,
        )
    biased = offline(triton, hotwords=irrelevant)
    texts = await read_all(read_manifest(speech / "nonspeech/manifest.jsonl"), biased)
    texts.append(await biased(np.zeros(120 * SAMPLE_RATE, np.float32)))
    print(f"Words in noise and silence with the irrelevant ones: {' '.join(texts).split()}")


async def measure(speech: Path, model: str, only: str | None) -> None:
    if only in (None, "reference"):
        flags = ["--precision=fp32", "--full-window"]
        with tritone("node", f"--model={model}", *flags, cores=len(CORES)) as node:
            reference = offline(Triton(node.said["grpc"]), vad=False)
            await report_languages(speech, "Full window in fp32", reference)
    if only != "reference":
        with tritone("serve", f"--model={model}", cores=len(CORES)) as server:
            triton = Triton(server.said["grpc"])
            if only != "hotwords":
                await report_languages(speech, "offline_asr", offline(triton))
                await report_languages(speech, "Live", live(server.said["url"]))
            if only != "tuned":
                await report_hotwords(speech, triton)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--only", choices=["reference", "tuned", "hotwords"])
    asyncio.run(measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
