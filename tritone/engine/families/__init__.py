"""The model families. To add one, write its module (see `seam`) and give it a row here."""

import importlib
from pathlib import Path
from typing import cast

from tritone.engine.families.seam import Family

# A name is stored in the folders that its family prepares, so it never changes.
FAMILIES = {
    "whisper": "whisper",
    "transducer": "transducer",
    "paraformer": "paraformer",
    "paraformer-online": "paraformer_online",
    "sensevoice": "sensevoice",
}

FAMILY_FILE = "family.txt"


def family_named(name: str) -> Family:
    return cast(Family, importlib.import_module(f"{__name__}.{FAMILIES[name]}"))


def family_of(prepared: Path) -> Family:
    return family_named((prepared / FAMILY_FILE).read_text().strip())
