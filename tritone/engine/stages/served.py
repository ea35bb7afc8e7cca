"""What an ensemble serves. Its JSON is stored in repositories, as the parameter `offer`."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec import Struct

from tritone.engine.families.interface import Traits
from tritone.engine.text.formatter import formats_numbers
from tritone_common.protocol.languages import AUTO
from tritone_common.protocol.models import ModelInfo, choose_model
from tritone_common.protocol.options import LIVE, Options, Redaction
from tritone_common.transcript.redaction.policy import GATEWAY_KEY, check_model, imposed, withheld
from tritone_common.transcript.redaction.redactor import check_language

Part = TypeVar("Part")
# What a stage has of each model: an extra model's under its name, and the default's under None.
ByModel = Mapping[str | None, Part]
FINAL_MODEL = "final model"  # the live stages' key for it; no extra model's name has a space


class ServedModel(Struct, frozen=True):
    name: str
    languages: frozenset[str]
    supported_options: frozenset[str] = msgspec.field(name="honours")
    # Since format 3.
    source: str | None = None  # if it is not the name
    language: str | None = None  # for requests that name none, where detection cannot be trusted
    # Since format 4.
    speaker_model: str | None = None
    punctuates: bool = True  # by itself, or with the punctuation model

    @classmethod
    def of(
        cls,
        name: str,
        traits: Traits,
        source: str | None = None,
        speaker_model: str | None = None,
        adds_punctuation: bool = False,
        has_turn_model: bool = False,
    ) -> "ServedModel":
        options = traits.supported_options | (
            {"speakers", "max_speakers"} if speaker_model else set()
        )
        options |= {"turn_detection"} if has_turn_model else set()
        punctuates = traits.punctuates or adds_punctuation
        return cls(
            name, traits.languages, options, source, traits.language, speaker_model, punctuates
        )

    @property
    def _options(self) -> frozenset[str]:
        """No repository lists those that take nothing but the speaker model or the turn model."""
        has_turn_model = "turn_detection" in self.supported_options
        implied = {"min_speakers": self.speaker_model, "turn_threshold": has_turn_model}
        return self.supported_options | set(filter(implied.get, implied))

    def info(self, final_model: "ServedModel | None" = None) -> ModelInfo:
        return ModelInfo(
            name=self.name,
            source=self.source or self.name,
            languages=tuple(sorted(self.languages)),
            options=tuple(sorted(self._options | {"itn"})),
            final_model=final_model.info() if final_model else None,
            speaker_model=self.speaker_model,
            punctuates=self.punctuates,
        )

    def unsupported(self, options: Options) -> list[str]:
        """The options that were asked for and will have no effect."""
        besides = {"language": self.languages, "itn": formats_numbers(options.spoken_language)}
        supported = self._options | set(filter(besides.get, besides))
        unused = {"turn_threshold"} if options.turn_detection != "model" else set()
        return options.unsupported(supported - withheld(options) - unused)


class Served(Struct, frozen=True, dict=True):
    model: ServedModel
    final_model: ServedModel | None
    max_streams: int
    language: str | None = None  # of requests that name none; since format 2
    extra_models: list[ServedModel] = []  # since format 3
    redact: tuple[Redaction, ...] | msgspec.UnsetType = msgspec.UNSET  # for every caller

    @cached_property
    def by_name(self) -> dict[str, ServedModel]:
        """Those that this ensemble runs, the default first."""
        return {each.name: each for each in (self.model, *self.extra_models)}

    @cached_property
    def models(self) -> list[ModelInfo]:
        return [self.model.info(self.final_model), *(each.info() for each in self.extra_models)]

    def settle(self, options: Options) -> Options:
        """Fill in the model and the language, or raise `invalid_argument`."""
        options = imposed(options, self.redact or (), os.environ.get(GATEWAY_KEY))
        options = msgspec.structs.replace(options, language=options.language or self.language)
        chosen = choose_model(self.models, options.model, options.spoken_language)
        language = options.language or self.by_name[chosen.name].language
        # A gateway may expect a second pass, which only the default model has.
        is_last_pass = chosen.name != self.model.name
        options = msgspec.structs.replace(
            options,
            model=chosen.name,
            language=None if language == AUTO else language,
            recognize=options.recognize or is_last_pass,
            embed=options.labels_speakers and (options.embed or is_last_pass),
        )
        if options.redact:
            check_language(options.spoken_language)
            check_model(chosen.languages)
        return options

    def without_unsupported(self, options: Options) -> Options:
        """Drop the options that the caller is told are unsupported, even if they could apply."""
        lacking = {"prompt", "task"} - self.by_name[str(options.model)].supported_options
        lacking |= withheld(options)
        return msgspec.structs.replace(options, **{name: getattr(LIVE, name) for name in lacking})


def part_for(options: Options, parts: ByModel[Part]) -> Part:
    """That of the model which settled options name."""
    default = FINAL_MODEL if options.is_clip and FINAL_MODEL in parts else None
    return parts[options.model if options.model in parts else default]
