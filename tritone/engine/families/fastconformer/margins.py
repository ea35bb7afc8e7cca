"""How much of the silence around its speech Parakeet is given."""

from collections.abc import Sequence

from tritone.engine.audio import to_samples
from tritone.engine.audio.stretches import Stretch

# With little silence before a sentence, the model takes it for a clipped one and adds an "and" or
# a "but" to its end. With much, it misses a single word.
_MARGINS, _WORD_MARGINS = (40, 50), (8, 8)
_TURN_MARGINS = (16, 16)  # a sixth less work, for a turn that can be read again if it is doubtful
_LONGEST_WORD, _LONGEST_TURN = to_samples(1.0), to_samples(4.0)


def margins(speech: Sequence[Stretch], has_context: bool) -> tuple[int, int]:
    """The frames before and after it."""
    length = speech[-1].stop - speech[0].first
    usual = _TURN_MARGINS if has_context and length <= _LONGEST_TURN else _MARGINS
    return usual if length > _LONGEST_WORD else _WORD_MARGINS
