"""What hotwords do to the error rate and to rare words.

python -m perf.accuracy.hotwords SPEECH [--model MODEL]
"""

import argparse
import asyncio
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import wordfreq

from perf.accuracy.checks import Recording, Transcriber, recordings, texts
from perf.support.processes import CORES, tritone
from tritone.bench.scoring import error_rate
from tritone_common.audio import SAMPLE_RATE

RARE_ZIPF = 3  # once in a million words


def is_rare(word: str) -> bool:
    return word.isalpha() and word.isascii() and wordfreq.zipf_frequency(word, "en") < RARE_ZIPF


def count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[a-z']+", text.lower()))


async def report(speech: Path, url: str) -> None:
    utterances = recordings(speech / "en")
    references = [each.text for each in utterances]
    said = count_words(" ".join(references))
    rare = sorted(filter(is_rare, said))
    unsaid = [w for w in wordfreq.top_n_list("en", 100_000) if is_rare(w) and w not in said]
    irrelevant = random.Random(0).sample(unsaid, 100)
    for name, hotwords in {"No": [], "Rare": rare, "Irrelevant": irrelevant}.items():
        heard = await texts(Transcriber(url, {"hotwords": hotwords}), utterances)
        missed = sum(
            (count_words(reference) - count_words(text))[word]
            for reference, text in zip(references, heard, strict=True)
            for word in rare
        )
        print(
            f"{name} hotwords ({len(hotwords)}): {error_rate(references, heard, 'en')}; "
            f"{missed} of {sum(said[word] for word in rare)} rare words missed",
            flush=True,
        )
    silence = Recording(np.zeros(120 * SAMPLE_RATE, np.float32))
    quiet = [*recordings(speech / "nonspeech"), silence]
    heard = await texts(Transcriber(url, {"hotwords": irrelevant}), quiet)
    print(f"Words in noise and silence with the irrelevant ones: {' '.join(heard).split()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    arguments = parser.parse_args()
    with tritone("serve", f"--model={arguments.model}", cores=len(CORES)) as server:
        asyncio.run(report(arguments.speech, server.said["url"]))


if __name__ == "__main__":
    main()
