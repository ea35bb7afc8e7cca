"""Chooses one segment's tokens. Greedy search is the beam search with one path."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tritone.engine.audio import Floats
from tritone.engine.decoding.context_graph import NO_MATCH, ContextGraph, Match, at_stake
from tritone.engine.families.whisper.decoder import Batch, InputToken, Prediction
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.types import Token

# A loop is a phrase said this often, over this many tokens: more than any dictated number holds.
_LOOP_REPEATS = 4
_LOOP_TOKENS = 32
_LONGEST_LOOPED_PHRASE = 40

# A partial keeps a word of its predecessor that is at least half as likely as the best one.
_PREFIX_TOLERANCE = math.log(2)
_MOST_DRAFT_TOKENS = 7  # in one step
_FINISHED_SHARE_WORTH_A_COPY = 0.25


@dataclass(frozen=True)
class Path:
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    columns: tuple[int, ...] = ()  # of the prompt, and of each token once it has been fed
    score: float = 0.0
    match: Match = NO_MATCH
    ran_out: bool = False  # of room, before the text had ended

    @property
    def settled_score(self) -> float:
        return self.score - at_stake(self.match)


class Search:
    def __init__(
        self,
        spec: Spec,
        width: int,
        hotwords: ContextGraph | None,
        budget: int,
        draft: Sequence[int] = (),
    ) -> None:
        """`budget` is the most tokens that the segment may take.

        A greedy search decodes speculatively: it also feeds what follows its text in the `draft`.
        Each draft token that turns out right saves a step, and none changes the result.
        """
        self._draft = tuple(draft) if width == 1 else ()
        self._spec, self._width, self._hotwords, self._budget = spec, width, hotwords, budget
        self._predictions: dict[int, Prediction] = {}
        self._banned: dict[tuple[int, ...], list[int]] = {(): list(spec.never_first)}
        self._live: list[Path] = []
        self._ended: list[Path] = []

    @property
    def done(self) -> bool:
        return not self._live

    @property
    def best(self) -> Path:
        return max(self._ended, key=lambda path: path.score)

    @property
    def tokens(self) -> list[Token]:
        return [
            Token(id, logprob=p) for id, p in zip(self.best.tokens, self.best.logprobs, strict=True)
        ]

    @property
    def first_logprob(self) -> float:
        """Of the likeliest first token, whichever was taken."""
        return float(self._predictions[self._prompt_length - 1].logprobs[0])

    def attention(self, path: Path) -> list[Floats]:
        """Where the decoder looked as it chose each token, and then the end."""
        columns = path.columns[-len(path.tokens) - 1 :]
        return [self._predictions[column].attention for column in columns]

    def begin(self, predictions: Sequence[Prediction], prefix: Sequence[int]) -> None:
        """Take the predictions for the prompt and the prefix, and keep that while it holds."""
        self._predictions = dict(enumerate(predictions))
        self._prompt_length = len(predictions) - len(prefix)
        path = Path(columns=tuple(range(self._prompt_length)))
        for token in prefix:
            options = {each.tokens[-1]: each for each in self._successors(path, also=token)}
            best = max(each.score for each in options.values())
            if token not in options or options[token].score < best - _PREFIX_TOLERANCE:
                break
            path = replace(options[token], columns=(*path.columns, len(path.columns)))
        self._extend([path])

    def to_feed(self, first_column: int) -> list[InputToken]:
        """Each path's last token, and then the draft tokens."""
        fed = [
            InputToken(path.tokens[-1], (*path.columns, column))
            for column, path in enumerate(self._live, first_column)
        ]
        for token in _following(self._draft, self._live[0].tokens) if self._live else ():
            fed.append(InputToken(token, (*fed[-1].columns, first_column + len(fed))))
        return fed

    def advance(self, fed: Sequence[InputToken], predictions: Sequence[Prediction]) -> None:
        count = len(self._live)
        self._step(fed[:count], predictions[:count])
        for drafted, prediction in zip(fed[count:], predictions[count:], strict=True):
            wanted = [(path.tokens[-1], path.columns) for path in self._live]
            if wanted != [(drafted.token, drafted.columns[:-1])]:
                break
            self._step([drafted], [prediction])

    def _step(self, fed: Sequence[InputToken], predictions: Sequence[Prediction]) -> None:
        paths = []
        for path, (_, columns), prediction in zip(self._live, fed, predictions, strict=True):
            self._predictions[columns[-1]] = prediction
            paths.append(Path(path.tokens, path.logprobs, tuple(columns), path.score, path.match))
        self._budget -= 1
        if paths and (start := _second_round_of_loop(paths[0].tokens)):
            paths = [self._leave_loop(paths[0], start)]
        self._extend(paths)

    def _extend(self, paths: Sequence[Path]) -> None:
        live = []
        for path in paths:
            if self._budget <= 0 or len(path.columns) >= self._spec.max_tokens:
                self._ended.append(replace(path, score=path.settled_score, ran_out=True))
                continue
            for rank, longer in enumerate(self._successors(path)):
                if longer.tokens[-1] != self._spec.end:
                    live.append(longer)
                elif rank == 0:  # an end that is second best would only drop words
                    self._ended.append(replace(path, score=longer.score))
        live.sort(key=lambda path: -path.score)
        kept = live[: self._width]
        if self._hotwords and self._width > 1 and live:
            # Unfinished hotwords must not crowd out the reading that needs none of them.
            plain = max(live, key=lambda path: path.settled_score)
            if not any(path is plain for path in kept):
                kept[-1] = plain
        to_beat = max((path.score for path in self._ended), default=-math.inf)
        self._live = [path for path in kept if path.score > to_beat]

    def _successors(self, path: Path, also: int | None = None) -> Iterator[Path]:
        """The likeliest continuations, the best first, then those that spell a hotword."""
        prediction = self._predictions[path.columns[-1]]
        banned = self._banned.get(path.tokens, ())
        hotwords = self._hotwords
        wanted = self._width
        for token, logprob in zip(
            prediction.candidates.tolist(), prediction.logprobs.tolist(), strict=True
        ):
            if token in banned:
                continue
            if wanted > 0 or token == also or (hotwords and hotwords.continues(path.match, token)):
                gain, match = hotwords.step(path.match, token, logprob) if hotwords else (0, ())
                tokens, logprobs = (*path.tokens, token), (*path.logprobs, logprob)
                yield Path(tokens, logprobs, path.columns, path.score + logprob + gain, match)
            wanted -= 1
            if wanted <= 0 and not hotwords and also is None:
                return

    def _leave_loop(self, path: Path, start: int) -> Path:
        """Go back to where the phrase began again and say something else: words may follow."""
        tokens, logprobs = path.tokens[:start], path.logprobs[:start]
        self._banned.setdefault(tokens, []).append(path.tokens[start])
        self._ended.clear()
        return Path(tokens, logprobs, path.columns[: start - len(path.tokens)], sum(logprobs))


def run_searches(batch: Batch, searches: Sequence[Search], width: int) -> None:
    while unfinished := [row for row, search in enumerate(searches) if not search.done]:
        if len(unfinished) <= (1 - _FINISHED_SHARE_WORTH_A_COPY) * len(searches):
            batch.keep(unfinished)
            searches = [searches[row] for row in unfinished]
        fed = [search.to_feed(batch.columns) for search in searches]
        # Always the full width: a row's columns must not depend on how many paths others have.
        predictions, _ = batch.feed(fed, max(width, *map(len, fed)))
        for search, tokens, predicted in zip(searches, fed, predictions, strict=True):
            search.advance(tokens, predicted)


def _following(draft: tuple[int, ...], tokens: tuple[int, ...]) -> tuple[int, ...]:
    """What follows the text's last two tokens in the draft, at the nearest place that has them."""
    ending = tokens[-2:]
    stops = (n for n in range(len(ending), len(draft)) if draft[n - len(ending) : n] == ending)
    stop = min(stops, key=lambda n: abs(n - len(tokens)), default=len(draft))
    return draft[stop : stop + _MOST_DRAFT_TOKENS]


def _second_round_of_loop(tokens: Sequence[int]) -> int | None:
    """If the tokens end in a loop, the index at which its phrase is first repeated."""
    for period in range(1, min(_LONGEST_LOOPED_PHRASE, len(tokens) // _LOOP_REPEATS) + 1):
        span = max(period * _LOOP_REPEATS, _LOOP_TOKENS)
        if (
            span <= len(tokens)
            and tokens[-1] == tokens[-1 - period]
            and tokens[period - span :] == tokens[-span:-period]
        ):
            return len(tokens) - span + period
    return None
