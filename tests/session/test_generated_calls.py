"""Redaction over whole calls that are made up at random."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.generated_calls import generated
from tritone_common.protocol.node_protocol import NodeEagerFinal, NodePartial
from tritone_common.protocol.options import Options
from tritone_common.transcript.postprocessing import Postprocessor
from tritone_common.transcript.redaction.runs import CallMemory

OPTIONS = Options(redact=("pci", "ssn"))


def heard(call, channels, order, previews=False):
    """Its finals when the channels' come in this order, and each with its partials and eager."""
    stage, given, shown = Postprocessor(OPTIONS), [], []
    stage.redactor.channels = channels
    left = [[each for each in call.finals if each.channel == n] for n in range(channels)]
    for channel in order:
        final = left[channel].pop(0)
        if previews:
            shown += ((final, each) for each in before(stage, final) if each)
        stage.hold(final)
        stage.advance(channel, left[channel][0].start if left[channel] else 1e9)
        given += stage.release_due()
    return sorted(given + stage.release(), key=lambda final: final.start), shown


def before(stage, final):
    for count in range(1, len(final.words) + 1):
        text = " ".join(word.word for word in final.words[:count])
        yield stage.partial(NodePartial(final.channel, 0, text, tokens=final.tokens[:count]))
    place = (final.channel, 0, final.text, final.start, final.end)
    yield stage.eager(NodeEagerFinal(*place, words=final.words))


def check(call, finals):
    context = f"{call}\n\n" + "\n".join(f"{final.channel}: {final.text}" for final in finals)
    words = [word for final in finals for word in final.words]
    shown = {word.start for word in words if "[" not in word.word}
    digits = Counter(secret for secret, _ in {d for at in shown for d in call.said[at].holds})
    assert all(digits[n] <= most for n, most in enumerate(call.allowed)), context
    assert all(start in shown for start, said in call.said.items() if said.stays), context
    for final in finals:
        assert final.text == " ".join(word.word for word in final.words), context
        assert not (final.tokens and "[" in final.text), context


def check_calls(seeds):
    for seed in seeds:
        channels = 1 + seed % 2
        call = generated(seed, is_split=channels == 2)
        order = [final.channel for final in call.finals]
        finals, _ = heard(call, channels, order)
        check(call, finals)
        if channels == 2:
            random.Random(seed).shuffle(order)
            assert heard(call, channels, order)[0] == finals


def check_previews(seeds):
    for seed in seeds:
        channels = 1 + seed % 2
        call = generated(seed, is_split=channels == 2)
        finals, previews = heard(call, channels, [each.channel for each in call.finals], True)
        shown = {word.start for final in finals for word in final.words if "[" not in word.word}
        for final, preview in previews:
            said = [(call.said[word.start], word.start in shown) for word in final.words]
            # What a partial has of a garbled word cannot be known to be doubtful.
            secret = Counter(
                s.text for s, shows in said if s.holds and not shows and s.confidence > 0.5
            )
            others = Counter(s.text for s, shows in said if shows or not s.holds)
            pieces = [token.piece.strip() for token in getattr(preview, "tokens", None) or ()]
            for texts in (preview.text.split(), pieces):
                leaked = (Counter(texts) - others) & secret
                assert not leaked, f"{call}\n\n{preview.text}"


def test_no_secret_shows_and_the_order_of_the_channels_finals_changes_nothing():
    check_calls(range(60))


def test_nor_does_one_show_in_partials_or_eager_finals():
    check_previews(range(8))


def test_utterances_that_share_a_memory_are_masked_as_one_stream():
    for seed in range(10):
        call, memory, finals = generated(seed, is_split=False), CallMemory(), []
        for final in call.finals:
            stage = Postprocessor(OPTIONS, memory=memory)
            stage.hold(replace(final, segment=0))
            finals += stage.release()
        check(call, finals)


@pytest.mark.thorough
def test_a_thousand_calls():
    check_calls(range(1_000))
    check_previews(range(200))
