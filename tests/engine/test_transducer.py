import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

from tests.engine.sherpa_transducer import SEARCHES, Sherpa
from tests.support.audio import RATE, read
from tests.support.driver import MAX_STREAMS, MODELS, Driver, parse, prepare
from tritone.engine.audio.filterbank import FrameStream
from tritone.engine.families import Family
from tritone.engine.families.interface import Step
from tritone.engine.families.transducer.hotwords import HotwordTokenizer
from tritone.engine.text.symbols import BYTE_ALPHABET, read_symbols
from tritone_common.protocol.options import Options

pytestmark = pytest.mark.models

KINDS = ["zipformer", "zipformer-offline"]
# With random weights, two beams tie at full volume and the processor's rounding picks the winner.
VOICE = 0.8 * read()
CLIPS = [VOICE, VOICE[9000:50000], 0.3 * VOICE[::-1], VOICE[20000:29000]]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    @functools.cache
    def load(kind="zipformer", precision="fp32"):
        folder = prepare(
            Family("transducer"), MODELS / kind, tmp_path_factory.mktemp(kind), precision
        )
        return Driver(Family("transducer"), folder)

    return load


def timed(driver, hypothesis):
    pieces = driver.vocabulary.pieces([token.id for token in hypothesis.tokens])
    starts = [round(token.start, 2) for token in hypothesis.tokens]
    return list(zip(map(bytes.decode, pieces), starts, strict=True))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", KINDS)
def test_tokens_and_times_equal_sherpas(load, kind, search):
    driver, sherpa = load(kind), Sherpa(MODELS / kind, SEARCHES[search])
    finals = driver.together(CLIPS, parse(SEARCHES[search]), packet=3001)
    assert [timed(driver, final) for final in finals] == [sherpa.tokens(clip) for clip in CLIPS]
    assert sum(len(final.tokens) for final in finals) > 15


@pytest.mark.parametrize("kind", KINDS)
def test_hotwords_act_in_partials(load, kind):
    driver = load(kind)
    searches = [SEARCHES["beam"], {"hotwords": [{"phrase": "grant", "boost": 5}]}]
    states = [driver.model.open(parse(search)) for search in searches]
    steps = [driver.steps(state, VOICE, [len(VOICE)], partial=True)[0] for state in states]
    plain, biased = map(driver.text, driver.model.advance(steps))
    for state in states:
        driver.model.close(state)
    assert biased.count("GRANT") > plain.count("GRANT")


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, max_examples=4)
@given(data=st.data())
def test_int8_finals_ignore_packets_partials_and_companions(load, kind, data):
    """Three streams of two segments each, whose steps are dealt into calls at random."""
    driver = load(kind, "int8")
    expected, queues, finals = {}, [], {}
    for clips in (CLIPS[:2], CLIPS[1:3], CLIPS[3:1:-1]):
        options = parse(data.draw(st.sampled_from(list(SEARCHES.values()))))
        state = driver.model.open(options)
        expected[state] = [driver.alone(clip, options) for clip in clips]
        queues.append([])
        for clip in clips:
            cuts = sorted(data.draw(st.lists(st.integers(0, len(clip)), max_size=4)))
            queues[-1] += driver.steps(state, clip, cuts, partial=data.draw(st.booleans()))
    while any(queues):
        steps = []
        for queue in queues:
            count = data.draw(st.integers(1, 6))
            steps, queue[:] = steps + queue[:count], queue[count:]
        for step, answer in zip(steps, driver.model.advance(steps), strict=True):
            assert (answer is not None) == (step.last or step.partial)
            if step.last:
                finals.setdefault(step.state, []).append(answer)
    for state in expected:
        driver.model.close(state)
    assert finals == expected  # log-probabilities too, to the last bit


def test_a_full_node_can_close_and_open_many_segments_in_one_call(load):
    driver, short = load(), CLIPS[3]
    expected = driver.alone(short)
    for _ in range(2):  # the streams leave in mid-segment, and their slots must serve the next
        states = [driver.model.open(Options()) for _ in range(MAX_STREAMS)]
        begun = [driver.steps(state, short, [8000]) for state in states]
        driver.model.advance([first for first, _ in begun])
        steps = []
        for state, (_, last) in zip(states, begun, strict=True):
            unfinished = driver.steps(state, VOICE, [30000])[0]
            steps += [last, *driver.steps(state, short), *driver.steps(state, short), unfinished]
        assert driver.model.advance(steps) == [expected, expected, expected, None] * MAX_STREAMS
        for state in states:
            driver.model.close(state)


@pytest.mark.parametrize(("chunks", "read_at_once"), [(3, 1), (6, 4)])
def test_a_straggler_is_left_at_most_two_chunks_behind(load, chunks, read_at_once):
    driver = load()
    first, later = driver.traits.chunks
    states = [driver.model.open(Options()) for _ in range(4)]
    cuts = [first + (chunks - 1) * later, first, first, first]
    steps = [driver.steps(state, VOICE, [cut]) for state, cut in zip(states, cuts, strict=True)]
    driver.model.advance([early for early, _ in steps])
    assert states[0].segment.beam.frames == 8 * read_at_once
    assert driver.model.advance([last for _, last in steps]) == [driver.alone(VOICE)] * 4
    for state in states:
        driver.model.close(state)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("samples", [0, 1, 200, 1000, RATE])
def test_silence_of_any_length_gives_no_tokens(load, kind, samples):
    assert not load(kind).alone(np.zeros(samples, np.float32)).tokens


def test_the_longest_segment_of_a_non_streaming_model_can_be_read(load):
    driver = load("zipformer-offline")
    seconds = driver.traits.longest_segment_seconds
    assert driver.alone(np.resize(read(), seconds * RATE)).tokens[-1].start > seconds - 3


def test_traits_say_when_a_chunk_is_read(load):
    driver = load()
    first, later = driver.traits.chunks
    for samples, chunks in [(first - 1, 0), (first, 1), (first + later - 1, 1), (first + later, 2)]:
        state = driver.model.open(Options())
        frames = FrameStream(driver.traits.filterbank).push(VOICE[:samples], last=False)
        driver.model.advance([Step(state, frames, last=False)])
        assert state.segment.beam.frames == 8 * chunks
        driver.model.close(state)


def test_text_is_what_sentencepiece_decodes(load):
    final = load().alone(VOICE)
    pieces = SentencePieceProcessor(model_file=str(MODELS / "zipformer/bpe.model"))
    assert load().text(final) == " ".join(pieces.decode([t.id for t in final.tokens]).split())


@pytest.mark.parametrize("pieces", ["bpe.model", "none"])
def test_hotwords_are_spelt_in_the_models_case_and_pieces(pieces):
    symbols = read_symbols(MODELS / "zipformer/tokens.txt")
    hotword_tokenizer = HotwordTokenizer(symbols, MODELS / "zipformer" / pieces)
    assert [symbols[i] for i in hotword_tokenizer.spell("File-notice!")] == ["▁FILE", "▁NOTICE"]
    assert (
        hotword_tokenizer.spell("R2D2")
        == hotword_tokenizer.spell("你好")
        == hotword_tokenizer.spell("?")
        == []
    )


@pytest.mark.parametrize(
    ("symbols", "phrase", "spelling"),
    [
        ("你 好 A B", "你好 ab", "你 好 A B"),
        ("▁ ▁ok o k 你 好", "你好OK", "你 好 ▁ok"),
        ("▁ ▁你 ▁好 <0x00> <0xE5> <0x90> <0x97>", "你吗", "▁你 ▁ <0xE5> <0x90> <0x97>"),
        (f"▁ ▁ƋţŅ {' '.join(BYTE_ALPHABET[0x80:])}", "你好", "▁ƋţŅ ▁ ƌ ŋ ţ"),
        ("▁New ▁new ▁York", "New York", "▁New ▁York"),
    ],
)
def test_hotwords_follow_each_kind_of_vocabulary(tmp_path, symbols, phrase, spelling):
    symbols = ["<blk>", "<sos/eos>", "<unk>", *symbols.split()]
    tokens = HotwordTokenizer(symbols, tmp_path / "none").spell(phrase)
    assert [symbols[token] for token in tokens] == spelling.split()
