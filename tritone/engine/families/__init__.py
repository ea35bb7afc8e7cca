"""The model families. To add one, write its package (see `interface`) and give it a row here."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from tritone.engine.families.interface import Description, Detection, Loading, Preparation

# A name is stored in the folders that its family prepares, so it never changes.
FAMILIES = {
    "whisper": "whisper",
    "fastconformer": "fastconformer",
    "transducer": "transducer",
    "paraformer": "paraformer",
    "paraformer-online": "paraformer_online",
    "sensevoice": "sensevoice",
}

FAMILY_FILE = "family.txt"


@dataclass(frozen=True)
class Family:
    """Imports each of a family's four modules only when it is used."""

    name: str

    @classmethod
    def of(cls, prepared: Path) -> "Family":
        return cls((prepared / FAMILY_FILE).read_text().strip())

    @property
    def detection(self) -> Detection:
        return cast(Detection, self._module("detect"))

    @property
    def preparation(self) -> Preparation:
        return cast(Preparation, self._module("prepare"))

    @property
    def description(self) -> Description:
        return cast(Description, self._module("traits"))

    @property
    def loading(self) -> Loading:
        return cast(Loading, self._module("model"))

    def _module(self, part: str) -> Any:
        return importlib.import_module(f"{__name__}.{FAMILIES[self.name]}.{part}")
