"""What a written repository holds. Users store these, so a change here needs a new format."""

import filecmp
from pathlib import Path

from tritone.engine.errors import SetupError

FORMAT = 7

# Inside a stage's version folder.
MODEL = "model"
FINAL = "final"  # like MODEL, in the live stages of a node that has a final model
EXTRA = "extra"  # holds a folder like MODEL for each further model, by its name
VAD = "silero_vad.onnx"
PUNCTUATION = "punctuation"
TURN = "smart_turn.onnx"
SPEAKERS = "speakers"

LOG_PREFIX = "tritone: "  # of what the stages say, among Triton's own output

# While this file lies in a features stage's version folder, the stage refuses new callers.
DRAINING = "draining"

# The first stage's count and the last one's. Between them, a stream's first or last request is
# still being worked on.
ADMITTED_METRIC = "tritone_node_admitted_streams"
STREAMS_METRIC = "tritone_node_streams"
RECORDINGS_METRIC = "tritone_node_recordings"  # that a stage of `offline_asr` is working on


def check_format(stored: str | None) -> None:
    """Every release reads its own format and all earlier ones."""
    if stored is None:
        raise SetupError("this folder is only a template: write one with `tritone repository`")
    if stored not in map(str, range(1, FORMAT + 1)):
        raise SetupError(
            f"this Tritone reads repositories up to format {FORMAT}, not {stored}: "
            "upgrade it, or run `tritone repository` again"
        )


def final_model(folder: Path, format: int) -> Path | None:
    """For a live stage's version folder. Before format 7 only its offline twin held that model."""
    if format >= 7:
        return folder / FINAL if (folder / FINAL).exists() else None
    twin = folder.parents[1] / folder.parent.name.replace("asr_", "offline_") / folder.name / MODEL
    names = [path.name for path in twin.iterdir()]
    _, differing, missing = filecmp.cmpfiles(folder / MODEL, twin, names)
    return twin if differing or missing else None


def is_live(stage: str) -> bool:
    """Whether it is one of `streaming_asr`'s. A lone detokenizer has no sequence batching."""
    return not stage.startswith("offline_")
