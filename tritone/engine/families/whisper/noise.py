"""Tells the words that Whisper invents for a bark or a sneeze from a short, quiet answer.

Neither the VAD nor Whisper can tell them apart alone. The weights are those of a logistic
regression over everyday noises and single words, which came out alike for tiny, base and small.
"""

import math
from collections.abc import Sequence

from tritone.engine.audio import Floats
from tritone.engine.audio.stretches import Stretch
from tritone.engine.families.segment import Segment
from tritone.engine.families.whisper import language
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.families.whisper.stream import StreamState
from tritone.engine.types import Token

_CLARITY_WEIGHT, _FIRST_TOKEN_WEIGHT, _LANGUAGE_WEIGHT, _BIAS = 1.2, 3.3, 5.3, 0.6
_USUAL_LANGUAGE_PROBABILITY = 0.65  # stands in for a model that cannot tell languages
_BASE_WIDTH = 512

# So many different tokens, each this likely, are a sentence however faint the speech.
_SENTENCE_TOKENS = 6
_SURE_LOGPROB = -0.3

# Whisper's own test, for audio that the caller has declared to be speech.
_NO_SPEECH_PROBABILITY = 0.6
_DOUBTFUL_LOGPROB = -1.0


def is_invented(
    spec: Spec,
    segment: Segment[StreamState],
    tokens: Sequence[Token],
    first_logprob: float,
    language_logprobs: Floats,
) -> bool:
    if not segment.stream.trusts_vad:
        return is_doubted(tokens, language_logprobs[0])
    tells_languages = spec.languages and not spec.language
    probability = _USUAL_LANGUAGE_PROBABILITY
    if tells_languages:
        probability = language.probability(language_logprobs[1:-1])
    return is_noise(tokens, segment.speech, first_logprob, probability, spec.width)


def is_noise(
    tokens: Sequence[Token],
    speech: Sequence[Stretch],
    first_logprob: float,
    language_probability: float,
    model_width: int,
) -> bool:
    if len({each.id for each in tokens if (each.logprob or 0) > _SURE_LOGPROB}) >= _SENTENCE_TOKENS:
        return False
    evidence = (
        _CLARITY_WEIGHT * max((each.clarity for each in speech), default=0)
        + _FIRST_TOKEN_WEIGHT * first_logprob
        + _LANGUAGE_WEIGHT * language_probability
        + _BIAS
    )
    # Larger models are surer of everything, their spelling of a sneeze included.
    return evidence < max(model_width / _BASE_WIDTH - 1, 0)


def is_doubted(tokens: Sequence[Token], no_speech_logprob: float) -> bool:
    is_unlikely = sum(each.logprob or 0 for each in tokens) < _DOUBTFUL_LOGPROB * len(tokens)
    return is_unlikely and math.exp(no_speech_logprob) > _NO_SPEECH_PROBABILITY
