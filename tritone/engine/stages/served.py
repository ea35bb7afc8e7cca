"""What an ensemble serves. Its JSON is stored in repositories, as the parameter `offer`."""

import msgspec
from msgspec import Struct

from tritone.engine.families.interface import Traits
from tritone.engine.text.formatter import formats_numbers
from tritone_common.errors import invalid_argument
from tritone_common.options import Options


class ServedModel(Struct, frozen=True):
    name: str
    languages: frozenset[str]
    supported_options: frozenset[str] = msgspec.field(name="honours")

    @classmethod
    def of(cls, name: str, traits: Traits) -> "ServedModel":
        return cls(name, traits.languages, traits.supported_options)

    def unsupported(self, options: Options) -> list[str]:
        """The options that were asked for and will have no effect."""
        besides = {"language": self.languages, "itn": formats_numbers(options.spoken_language)}
        return options.unsupported(self.supported_options | set(filter(besides.get, besides)))


class Served(Struct, frozen=True):
    model: ServedModel
    final_model: ServedModel | None
    max_streams: int
    language: str | None = None  # of requests that name none; since format 2

    def check(self, options: Options) -> None:
        language = options.spoken_language
        for model in filter(None, (self.model, self.final_model)):
            if language and model.languages and language not in model.languages:
                known = ", ".join(sorted(model.languages))
                raise invalid_argument(
                    f"language {language!r} is not among {model.name}'s: {known}"
                )
