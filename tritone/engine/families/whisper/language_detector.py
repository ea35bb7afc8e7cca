"""Asks the decoder which language a segment is in, and each stretch of it."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean

from tritone.engine.audio import FRAME_RATE, SAMPLE_RATE, Floats
from tritone.engine.audio.stretches import Stretch, spoken_samples
from tritone.engine.families.segment import Segment
from tritone.engine.families.whisper import fixed, language, noise
from tritone.engine.families.whisper.decoder import Batch, Decoder, in_order
from tritone.engine.families.whisper.encoder import Encoded
from tritone.engine.families.whisper.language import Verdict
from tritone.engine.families.whisper.search import Search, run_searches
from tritone.engine.families.whisper.spec import (
    POSITION_SAMPLES,
    Spec,
)
from tritone.engine.families.whisper.stream import StreamState

_PROBE_MARGIN = 3  # positions on either side of a stretch
_TRIAL_TOKENS = 12


class LanguageDetector:
    def __init__(self, spec: Spec, decoder: Decoder | fixed.FixedNetworks) -> None:
        self.spec, self.decoder, self._languages = spec, decoder, list(spec.languages)

    def probe_stretches(
        self, batch: Batch, segments: Sequence[Segment[StreamState]], encoded: Sequence[Encoded]
    ) -> list[dict[Stretch, Floats]]:
        """Each stretch's own language scores, for which the decoder is shown no other speech."""
        wanted = [
            [each for each in segment.speech if each.length >= language.SHORTEST_PROBED]
            if segment.final and segment.stream.detects and len(segment.speech) > 1
            else []
            for segment in segments
        ]
        probes: list[dict[Stretch, Floats]] = [{} for _ in segments]
        for turn in itertools.zip_longest(*wanted):
            hidden = list(map(_all_but, turn, encoded))
            language_logprobs = batch.language_logprobs_within(self.spec.start, hidden)
            for probed, stretch, own in zip(probes, turn, language_logprobs, strict=True):
                if stretch:
                    probed[stretch] = own
        return probes

    def settle(
        self,
        trials: list[Encoded],
        segment: Segment[StreamState],
        encoded: Encoded,
        language_logprobs: Floats,
        probes: dict[Stretch, Floats],
    ) -> tuple[Verdict, list[str | None]]:
        """The segment's language, and that of each stretch if it has more than one.

        A segment whose readings had to be compared is added to `trials`.
        """
        stream = segment.stream
        if stream.language and not stream.detects:
            return Verdict(stream.language, sure=True), []
        spoken = spoken_samples(segment.speech)
        if not stream.trusts_vad:
            spoken = len(segment.frames) * SAMPLE_RATE // FRAME_RATE
        whole = language.decide(language_logprobs[1:-1], self._languages, spoken, stream.language)
        scores = {stretch: probe[1:-1] for stretch, probe in probes.items()}
        own = language.by_stretch(scores, self._languages, [whole.language, stream.language])
        heard = {verdict.language for verdict in own.values()}
        is_clear = language.probability(language_logprobs[1:-1]) >= language.CLEAR_PROBABILITY
        if len(heard) == 1 and whole.language not in heard and not is_clear:
            whole = next(iter(own.values()))
        rival = language.rival(language_logprobs[1:-1], whole.language, stream.language)
        if segment.final and rival and len(heard) < 2:
            trials.append(encoded)
            ours, theirs = (self._trial(encoded, each) for each in (whole.language, rival))
            # For a noise, some language has a sentence by heart. Only its first token is unsure.
            first = theirs.tokens[:1]
            is_noise = noise.is_invented(
                self.spec, segment, first, theirs.first_logprob, language_logprobs
            )
            if rival == "en" or not is_noise:
                lead = _mean_logprob(theirs) - _mean_logprob(ours)
                whole = language.compared(language_logprobs[1:-1], whole, rival, lead, spoken)
        if segment.final:
            sure = [each for each in (own.values() if len(heard) > 1 else [whole]) if each.sure]
            stream.language = sure[-1].language if sure else stream.language
        languages = [own[each].language if each in own else None for each in segment.speech]
        return whole, languages if len(heard) > 1 else []

    def _trial(self, encoded: Encoded, spoken: str) -> Search:
        """Read the first words in that language."""
        prompt = self.spec.prompt(spoken)
        batch = self.decoder.batch([encoded], len(prompt) + _TRIAL_TOKENS)
        [predictions], _ = batch.feed([in_order(prompt)])
        search = Search(self.spec, 1, None, _TRIAL_TOKENS)
        search.begin(predictions, ())
        run_searches(batch, [search], width=1)
        return search


def _mean_logprob(search: Search) -> float:
    return fmean(search.best.logprobs or [-math.inf])


def _all_but(stretch: Stretch | None, encoded: Encoded) -> list[slice]:
    """The positions of the audio before and after a stretch."""
    if not stretch:
        return []
    begins, ends = encoded.heard.start, encoded.heard.stop
    first = begins + max(stretch.first // POSITION_SAMPLES - _PROBE_MARGIN, 0)
    stop = begins + stretch.stop // POSITION_SAMPLES + _PROBE_MARGIN
    return [slice(begins, first), slice(stop, ends)]
