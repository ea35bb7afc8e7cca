"""What a node offers: its models, the options that they honour, and its room."""

from dataclasses import dataclass
from typing import Any

from tritone.engine.families.interface import Traits
from tritone.engine.text.formatter import formats_numbers
from tritone_common.errors import TritoneError
from tritone_common.options import Options


@dataclass(frozen=True)
class ModelOffer:
    name: str
    languages: frozenset[str]
    honours: frozenset[str]

    @classmethod
    def of(cls, name: str, traits: Traits) -> "ModelOffer":
        return cls(name, traits.languages, traits.honours)

    def unsupported(self, options: Options) -> list[str]:
        """The options that were asked for and will have no effect."""
        ignored = {
            "language": options.language and not self.languages,
            "hotwords": options.hotwords,
            "beam_size": (options.beam_size or 1) > 1,
            "itn": options.itn and not formats_numbers(options.language),
        }
        return [name for name in ignored if ignored[name] and name not in self.honours]


@dataclass(frozen=True)
class Offer:
    model: ModelOffer
    final_model: ModelOffer | None
    max_streams: int
    language: str | None = None  # of requests that name none; since format 2

    def check(self, options: Options) -> None:
        language = options.spoken_language
        for model in filter(None, (self.model, self.final_model)):
            if language and model.languages and language not in model.languages:
                known = ", ".join(sorted(model.languages))
                raise TritoneError(
                    "invalid_argument",
                    f"language {language!r} is not among {model.name}'s: {known}",
                )

    def greeting(self, options: Options) -> dict[str, Any]:
        """The part of a result that answers the start of a stream."""
        shown = (
            "language",
            "hotwords",
            "beam_size",
            "partials",
            "itn",
            "endpoint_ms",
            "vad",
            "tokens",
        )
        final = self.final_model
        return {
            "settings": {name: getattr(options, name) for name in shown},
            "unsupported": self.model.unsupported(options),
            "node": {
                "model": self.model.name,
                "final_model": final and final.name,
                "final_unsupported": final.unsupported(options) if final else [],
                "max_streams": self.max_streams,
            },
        }
