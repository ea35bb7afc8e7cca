"""Which nodes have the model that a stream needs."""

from contextlib import suppress
from dataclasses import dataclass

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.models import ModelInfo, choose_model
from tritone_gateway.cluster.node import Node


@dataclass
class ModelChoice:
    """What a stream asks for, until a node has given it a model. From then on no other will do."""

    name: str | None = None
    language: str | None = None
    given: ModelInfo | None = None
    labels_speakers: bool = False

    def is_given(self, model: ModelInfo) -> bool:
        """Embeddings of two speaker models cannot be compared, so that one must be the same too."""
        if not (self.given and self.given.is_same(model)):
            return False
        return not self.labels_speakers or model.speaker_model == self.given.speaker_model

    def suits(self, node: Node) -> bool:
        if self.given:
            return any(map(self.is_given, node.info.models))
        with suppress(TritoneError):
            return bool(
                node.info.models and choose_model(node.info.models, self.name, self.language)
            )
        return False
