"""Cuts a closed segment where its language changes, so that each final has one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from tritone.engine.audio import SAMPLE_RATE, to_samples
from tritone.engine.audio.span import Span
from tritone.engine.audio.stretches import between
from tritone.engine.types import Hypothesis, Switch


def split_at_switches(span: Span, whole: Hypothesis) -> Iterator[tuple[Span, Hypothesis]]:
    if not (whole.switches and span.reason):  # a final that was read ahead may not come true
        yield span, whole
        return
    end = Switch(len(whole.tokens), (span.stop - span.first) / SAMPLE_RATE, None)
    for this, following in pairwise([Switch(0, 0, whole.language), *whole.switches, end]):
        first, stop = to_samples(this.time), to_samples(following.time)
        speech, begins = between(span.speech, first, stop), span.first + first
        part = Span(
            number=span.number,
            first=begins,
            stop=span.first + stop,
            speech_first=begins + (speech[0].first if speech else 0),
            speech_stop=begins + speech[-1].stop if speech else span.first + stop,
            reason=span.reason if following is end else "length",
            speech=speech,
            earlier=span.earlier,
            joins_next=span.joins_next,
        )
        tokens = [token.shifted(-this.time) for token in whole.tokens[this.token : following.token]]
        since, until = part.first / SAMPLE_RATE, part.stop / SAMPLE_RATE
        windows = [each for each in whole.windows if each.end >= since and each.start <= until]
        yield (
            part,
            replace(whole, tokens=tokens, language=this.language, switches=(), windows=windows),
        )
