"""OpenAI's `GET /v1/models`, with what each model can do."""

from collections.abc import Sequence
from typing import Any

from more_itertools import unique_everseen

from tritone_common.protocol.models import ModelInfo


def model_list(models: Sequence[ModelInfo]) -> dict[str, Any]:
    """The first gives the finals of a request that names none."""
    entries = (_entry(each, model) for model in models for each in model.passes)
    return {"object": "list", "data": list(unique_everseen(entries, lambda each: each["id"]))}


def _entry(one_pass: ModelInfo, model: ModelInfo) -> dict[str, Any]:
    return {
        "id": one_pass.name,
        "object": "model",
        "created": 0,
        "owned_by": "tritone",
        "source": one_pass.source,
        "languages": one_pass.languages,
        "options": one_pass.options,
        "streaming": one_pass.streaming,
        "speaker_model": one_pass.speaker_model,
        "finals_by": model.passes[0].name,
    }
