"""Tells the "Yeah." that a model writes for a bark or a sneeze from a short, quiet answer.

Text is kept if the VAD heard speech clearly, or if the model is sure of its words. The thresholds
were chosen with Parakeet on everyday noises, single digits and brief, quiet phrases.
"""

import re
from collections.abc import Sequence
from statistics import fmean

from tritone.engine.audio.stretches import Stretch
from tritone.engine.text.words import word_starts
from tritone.engine.types import Token

_CLEAR = 2.5
_CLEAR_HESITATION = 4.0  # any hum is spelled so, and little is lost without one
_SURE_LOGPROB = -0.3
_SENTENCE_WORDS = 6  # so many different ones, each sure, are speech however faint
# Not "mm-hmm" and "uh-huh", which mean yes.
_HESITATIONS = re.compile(rb"(?: (?:u+[hm]+|h*m+|ha)[.,!?]*)+", re.IGNORECASE)


def is_noise(tokens: Sequence[Token], pieces: Sequence[bytes], speech: Sequence[Stretch]) -> bool:
    # The rest of a word follows from its first token, whatever was heard.
    firsts = [tokens[index] for index in word_starts(pieces)]
    sure = {each.id for each in firsts if (each.logprob or 0) > _SURE_LOGPROB}
    if not firsts or len(sure) >= _SENTENCE_WORDS:
        return False
    if fmean(each.logprob or 0 for each in firsts) > _SURE_LOGPROB:
        return False
    needed = _CLEAR_HESITATION if _HESITATIONS.fullmatch(b"".join(pieces)) else _CLEAR
    return max((each.clarity for each in speech), default=0) < needed
