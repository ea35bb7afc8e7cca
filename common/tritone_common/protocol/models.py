"""The models that a node serves, and which of them a request gets."""

from collections.abc import Sequence

from msgspec import Struct

from tritone_common.protocol.errors import invalid_argument


class ModelInfo(Struct, frozen=True, kw_only=True):
    """A model as its node describes it."""

    name: str  # that requests choose it by
    source: str  # its hub id, or its folder's name
    languages: tuple[str, ...] = ()  # none if it cannot be told one
    options: tuple[str, ...] = ()  # the optional ones that it honours
    streaming: bool = False  # it reads audio in chunks, and not segment by segment
    final_model: "ModelInfo | None" = None  # reads its segments again
    speaker_model: str | None = None  # the name of the one that serves beside it
    punctuates: bool = True

    @property
    def passes(self) -> tuple["ModelInfo", ...]:
        """The one that gives the finals comes first."""
        return (self.final_model, self) if self.final_model else (self,)

    def lacking(self, language: str | None) -> "ModelInfo | None":
        """The pass that is known not to have the language, if any."""
        passes = (each for each in reversed(self.passes) if language and each.languages)
        return next((each for each in passes if language not in each.languages), None)

    def is_same(self, other: "ModelInfo") -> bool:
        """Whether a stream may move from one to the other."""
        ours, theirs = ([(each.name, each.source) for each in one.passes] for one in (self, other))
        return ours == theirs


def choose_model(models: Sequence[ModelInfo], name: str | None, language: str | None) -> ModelInfo:
    """The first of `models` is the default. Raises `invalid_argument` if none fits."""
    if name:
        named = [model for model in models if any(name == each.name for each in model.passes)]
        if not named:
            served = ", ".join(dict.fromkeys(each.name for one in models for each in one.passes))
            raise invalid_argument(f"model {name[:80]!r} is not among those served: {served}")
        models = named
    default, *others = models
    if not (lacking := default.lacking(language)):
        return default
    for model in others:
        if model.languages and not model.lacking(language):
            return model
    known = ", ".join(lacking.languages)
    raise invalid_argument(f"language {language!r} is not among {lacking.name}'s: {known}")
