"""The model names and extra inputs that the Triton clients of other recipes insist on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tritone.engine.errors import SetupError
from tritone.engine.runtime import Array

_EXTRA_INPUTS = {
    "sensevoice": ("LANGUAGE", "TEXT_NORM"),
    "infer_bls": ("TEXT_PREFIX",),
    "whisper": ("TEXT_PREFIX",),
    "whisper_bls": ("TEXT_PREFIX",),
}
_SENSEVOICE_LANGUAGES = {3: "zh", 4: "en", 7: "yue", 11: "ja", 12: "ko"}
_SENSEVOICE_WITH_ITN = 14
_ALIAS = re.compile(r"(\w[\w-]{0,63})(?:=(streaming|offline))?", re.ASCII)


@dataclass(frozen=True)
class Alias:
    name: str
    ensemble: str
    extra_inputs: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, model_streams: bool) -> "Alias":
        if not (match := _ALIAS.fullmatch(text)):
            raise SetupError(f"--alias takes NAME, NAME=streaming or NAME=offline, not {text!r}")
        name, kind = match.groups()
        # sherpa's recipes say "transducer" for either kind.
        streams = name.startswith("streaming") or (name == "transducer" and model_streams)
        kind = kind or ("streaming" if streams else "offline")
        return cls(name, f"{kind}_asr", _EXTRA_INPUTS.get(name, ()) if kind == "offline" else ())


def recipe_options(inputs: Mapping[str, Array], row: int) -> dict[str, object]:
    """The options that a row's extra inputs stand for."""
    options: dict[str, object] = {}
    if "LANGUAGE" in inputs:
        options["language"] = _SENSEVOICE_LANGUAGES.get(int(inputs["LANGUAGE"][row, 0]), "auto")
    if "TEXT_NORM" in inputs:
        options["itn"] = int(inputs["TEXT_NORM"][row, 0]) == _SENSEVOICE_WITH_ITN
    if "TEXT_PREFIX" in inputs:
        language = re.search(rb"<\|([a-z]{2,3})\|>", inputs["TEXT_PREFIX"][row, 0])
        options["language"] = language and language[1].decode()
    return options
