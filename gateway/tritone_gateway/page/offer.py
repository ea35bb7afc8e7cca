"""What the page may offer its user, so that nothing on it leads to a refusal."""

from collections.abc import Sequence
from typing import Any

from more_itertools import unique_everseen

from tritone_common.audio.names import HEADERLESS
from tritone_common.protocol.languages import LANGUAGE_NAMES
from tritone_common.protocol.models import ModelInfo
from tritone_common.transcript.redaction.redactor import LANGUAGES as REDACTED_LANGUAGES

_CHINESE = {"zh-CN": "Chinese (Simplified)", "zh-TW": "Chinese (Traditional)"}


def offered_models(models: Sequence[ModelInfo], always_redacts: bool) -> list[dict[str, Any]]:
    """The default first. Two passes are one choice, named after the one that gives the finals."""
    distinct = unique_everseen(models, lambda model: model.passes[0].name)
    return [_offer(model, always_redacts) for model in distinct]


def headerless_files() -> dict[str, dict[str, object]]:
    """By suffix, the options for a file that does not tell its format."""
    return {
        suffix: {"encoding": format.encoding, "sample_rate": format.sample_rate}
        for suffix, format in HEADERLESS.items()
    }


def _offer(model: ModelInfo, always_redacts: bool) -> dict[str, Any]:
    last_pass = model.passes[0]
    codes = {code for each in model.passes for code in each.languages if not model.lacking(code)}
    redacted = codes.intersection(REDACTED_LANGUAGES)
    languages = [
        {"tag": tag, "name": name, "redacts": code in redacted}
        for code in sorted(redacted if always_redacts else codes)
        for tag, name in _names(code).items()
    ]
    return {
        "name": last_pass.name,
        "languages": languages,
        "hotwords": "hotwords" in last_pass.options,
        "speakers": "speakers" in last_pass.options,
        "translates": "task" in last_pass.options,
        "redacts": bool(redacted or not codes),
    }


def _names(code: str) -> dict[str, str | None]:
    """By tag. The browser may know a name that is missing here."""
    name = LANGUAGE_NAMES.get(code)
    return dict(_CHINESE) if code == "zh" else {code: name and name.title()}
