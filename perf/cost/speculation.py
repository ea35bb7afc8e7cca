"""What Whisper's speculative decoding saves on a final that follows a partial.

python -m perf.cost.speculation SPEECH [--model MODEL]
"""

import argparse
import time
from pathlib import Path

from perf.accuracy import checks
from tritone.engine.audio import FRAME_RATE
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.families.interface import Step
from tritone.engine.families.whisper.model import Whisper
from tritone.engine.runtime import Runtime
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model
from tritone_common.protocol.options import Options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    arguments = parser.parse_args()
    prepared = prepare_model(arguments.model, Build())
    model, seconds = Whisper(prepared.folder, Runtime()), {True: 0.0, False: 0.0}
    recordings = checks.recordings(arguments.speech / "en")[::10]
    for recording in recordings:
        frames = FrameStream(prepared.traits.filterbank).push(recording.samples, last=True)
        for has_draft in seconds:
            state = model.open(Options(language="en", vad=False))
            model.advance([Step(state, frames[:-FRAME_RATE], last=False, partial=has_draft)])
            began = time.process_time()
            model.advance([Step(state, frames[-FRAME_RATE:], last=True)])
            seconds[has_draft] += time.process_time() - began
    with_draft, without = (1000 * each / len(recordings) for each in seconds.values())
    print(f"{len(recordings)} finals took {with_draft:.0f} ms with a draft, {without:.0f} without")


if __name__ == "__main__":
    main()
