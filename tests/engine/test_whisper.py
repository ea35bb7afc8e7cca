import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.support.audio import CLIP_TEXT, RATE, plain, read, silence, utterances
from tests.support.driver import parse, speech_in
from tests.support.engine import load
from tests.support.servers import TINY
from tritone.engine.audio.stretches import Stretch
from tritone.engine.families import coverage
from tritone.engine.families.interface import Step
from tritone.engine.families.segment import Segment
from tritone.engine.families.whisper.decoder import Batch, InputToken, Prediction
from tritone.engine.families.whisper.prepare.checkpoint import Checkpoint
from tritone.engine.families.whisper.search import Search
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.families.whisper.timing import best_starts
from tritone.engine.types import Build
from tritone.node.models.prepare import prepare_model
from tritone_common.protocol.options import Options

pytestmark = pytest.mark.models

CLIP = read()


@pytest.mark.parametrize("build", [Build(), Build("fp32", full_window=True), Build("fp16")])
def test_every_build_reads_the_clip_with_times(build):
    whisper = load(TINY, build)
    hypothesis = whisper.read(CLIP)
    assert (plain(whisper.text(hypothesis)), hypothesis.language) == (plain(CLIP_TEXT), "en")
    tokens = hypothesis.tokens
    assert all(a.start <= a.end <= b.start for a, b in itertools.pairwise(tokens))
    assert tokens[-2].end == pytest.approx(6.8, abs=0.2)  # where the clip falls silent


def count_passes(monkeypatch):
    passes, feed = [], Batch.feed
    monkeypatch.setattr(Batch, "feed", lambda *arguments: passes.append(1) or feed(*arguments))
    return passes


@pytest.mark.parametrize("options", [{}, {"hotwords": ["screen"], "beam_size": 1}])
def test_any_draft_leaves_a_final_as_it_is_and_a_good_one_saves_steps(monkeypatch, options):
    whisper, passes = load(TINY), count_passes(monkeypatch)
    frames, speech = whisper.frames(CLIP), speech_in(CLIP)

    def final(draft):
        passes.clear()
        context = whisper.model.begin(parse({"language": "en", **options}))
        return whisper.model.decode([Segment(context, frames, True, None, speech, draft)])[0]

    expected = final(())
    right, steps = list(expected.tokens), len(passes)
    amiss = [*right[:4], right[0], *right[5:9], *right[11:]]
    for draft, most in [(right, steps / 4), (amiss, steps * 0.7), (right[:2] * 20, steps)]:
        assert final(draft) == expected
        assert len(passes) <= most


def test_a_partial_checks_its_predecessor_in_one_pass(monkeypatch):
    whisper = load(TINY)
    frames, passes = whisper.frames(CLIP), count_passes(monkeypatch)
    state = whisper.model.open(Options())
    [first] = whisper.model.advance([Step(state, frames[:-10], last=False, partial=True)])
    assert len(passes) > len(first.tokens)
    passes.clear()
    [second] = whisper.model.advance([Step(state, frames[-10:], last=False, partial=True)])
    assert (whisper.text(second), len(passes)) == (whisper.text(first), 1)


def test_beams_and_languages_in_one_batch_equal_each_alone():
    whisper = load(TINY)
    cases = [
        (CLIP[: 3 * RATE], {"hotwords": ["synthetic"]}),
        (CLIP, {"hotwords": ["screen"]}),
        (CLIP[4 * RATE :], {"language": "de"}),
        (CLIP, {}),
    ]
    steps = [whisper.steps(whisper.model.open(parse(each)), audio)[0] for audio, each in cases]
    assert whisper.model.advance(steps) == [whisper.read(audio, **each) for audio, each in cases]


def test_a_hotword_changes_the_spelling_in_partials_and_finals():
    whisper, frames = load(TINY), load(TINY).frames(CLIP)
    state = whisper.model.open(parse({"hotwords": [{"phrase": "worlds", "boost": 5}]}))
    [partial] = whisper.model.advance([Step(state, frames, last=False, partial=True)])
    [final] = whisper.model.advance([Step(state, frames[:0], last=True)])
    assert "worlds" in plain(whisper.text(partial))
    assert plain(whisper.text(final)) == plain(CLIP_TEXT.replace("words", "worlds"))


def test_the_language_follows_clear_speech_and_not_a_short_word(speech):
    whisper = load(TINY)
    german, _ = next(utterances(speech / "other"))
    state = whisper.model.open(Options())
    parts = [german, CLIP[: RATE + RATE // 5], CLIP]
    steps = [whisper.steps(state, part)[0] for part in parts]
    assert [each.language for each in whisper.model.advance(steps)] == ["de", "de", "en"]


def test_more_text_than_the_decoder_can_hold_is_read_in_parts(monkeypatch):
    whisper, segment_decoder = load(TINY), load(TINY).model.segment_decoder
    monkeypatch.setattr(segment_decoder, "spec", replace(segment_decoder.spec, max_tokens=19))
    hypothesis = whisper.read(CLIP)
    assert plain(whisper.text(hypothesis)) == plain(CLIP_TEXT)
    assert hypothesis.tokens[-2].end == pytest.approx(6.8, abs=0.2)


@pytest.mark.parametrize("budget", [0, 4, 8, 13])
def test_speech_that_a_reading_left_out_is_read_again(monkeypatch, budget):
    whisper, segment_decoder = load(TINY), load(TINY).model.segment_decoder
    search, whole = segment_decoder._search, len(whisper.frames(CLIP))

    def stop_early_unless_cut(segment, skip):
        is_whole = len(segment.frames) == whole
        return Search(segment_decoder.spec, 1, None, budget) if is_whole else search(segment, skip)

    monkeypatch.setattr(segment_decoder, "_search", stop_early_unless_cut)
    assert plain(whisper.text(whisper.read(CLIP))) == plain(CLIP_TEXT)
    monkeypatch.setattr(coverage, "unread", lambda speech, _: [False] * len(speech))
    assert len(whisper.read(CLIP).tokens) == budget


@pytest.mark.parametrize("pause", [0.05, 0.8])
def test_a_phrase_said_six_times_comes_out_six_times(pause):
    whisper, phrase = load(TINY), CLIP[int(3.9 * RATE) : int(6.9 * RATE)]
    heard = whisper.text(whisper.read(np.concatenate([phrase, silence(pause)] * 6)))
    assert [plain(heard).count(word) for word in ("appear", "screen", "speaking")] == [6] * 3


@pytest.mark.parametrize(
    ("piece", "is_unread"), [(b" 1963", False), (b" 19", True), (b" dam", True)]
)
def test_a_long_number_accounts_for_more_speech_than_a_word(piece, is_unread):
    speech, anchors = [Stretch(0, int(2.6 * RATE), 9)], np.array([0.3, 0.6, 2.3]) * RATE
    later = coverage.later_digits(speech, [b" in", piece, b" it"], anchors)
    assert coverage.unread(speech, np.append(anchors, later)) == [is_unread]


def test_loud_noise_beside_speech_is_given_no_words(speech):
    whisper = load(TINY)
    for noise, _ in itertools.islice(utterances(speech / "nonspeech"), 2):
        loud = np.resize(noise, 16 * RATE) / noise.std() * CLIP.std() / 2
        hypothesis = whisper.read(np.concatenate([loud, CLIP]))
        assert plain(whisper.text(hypothesis)) == plain(CLIP_TEXT)


def test_int8_stays_near_the_floats_probabilities():
    text = [token.id for token in load(TINY).read(CLIP).tokens]

    def best_logprobs(whisper):
        segment_decoder = whisper.model.segment_decoder
        tokens = [*segment_decoder.spec.prompt("en"), *text]
        batch = segment_decoder.decoder.batch(
            segment_decoder.encoder.encode([whisper.frames(CLIP)])
        )
        [predictions], _ = batch.feed(
            [[InputToken(each, range(n + 1)) for n, each in enumerate(tokens)]]
        )
        return np.array([each.logprobs[0] for each in predictions[-len(text) :]])

    errors = best_logprobs(load(TINY)) - best_logprobs(load(TINY, Build("fp32")))
    assert 0 < np.abs(errors).mean() < 0.03


def search_over(next_tokens, budget=200, draft=()):
    """Run a search on a script: `next_tokens` ranks what may follow the text so far."""
    spec = replace(Spec.read(prepare_model(TINY, Build()).folder), end=0, never_first=[])

    def predict(text):
        ranked = next_tokens(text)
        return Prediction(np.array(ranked), -np.arange(1.0, len(ranked) + 1), None)

    search, fed_tokens = Search(spec, 1, None, budget, draft), [None]
    search.begin([predict([])], [])
    while not search.done:
        fed = search.to_feed(len(fed_tokens))
        fed_tokens += [each.token for each in fed]
        search.advance(fed, [predict([fed_tokens[n] for n in each.columns[1:]]) for each in fed])
    return list(search.best.tokens)


@pytest.mark.parametrize("draft", [(), (1, *(2, 3) * 30)], ids=["plain", "guessing the loop"])
def test_a_loop_is_cut_out_and_the_words_behind_it_are_kept(draft):
    following = {None: [1], 1: [2], 2: [3], 3: [2, 4], 4: [5], 5: [0]}
    found = search_over(lambda text: following[text[-1] if text else None], draft=draft)
    assert found == [1, 2, 3, 4, 5]


def test_a_dozen_equal_digits_are_no_loop():
    assert search_over(lambda text: [7, 0] if len(text) < 12 else [0]) == [7] * 12


@pytest.mark.parametrize("draft", [(), range(1, 99)], ids=["plain", "guessing"])
def test_text_that_never_ends_stops_at_the_budget(draft):
    assert len(search_over(lambda text: [len(text) + 1], budget=50, draft=draft)) == 50


def test_the_alignment_gives_each_row_its_own_run():
    affinity = np.repeat(np.eye(3, dtype=np.float32), [2, 5, 3], axis=1)
    assert best_starts(affinity) == [0, 2, 7]


def test_the_older_tokenizer_files_give_the_same_tokens(tmp_path):
    config, whole = (Path(hf_hub_download(TINY, n)) for n in ("config.json", "tokenizer.json"))
    split = [Path(hf_hub_download(TINY, name)) for name in ("vocab.json", "merges.txt")]
    added = {each["content"]: each["id"] for each in json.loads(whole.read_text())["added_tokens"]}
    (tmp_path / "added_tokens.json").write_text(json.dumps(added))
    new, old = Checkpoint([config, whole]), Checkpoint([config, *split, *tmp_path.iterdir()])
    assert (old.spec(Build()), old.pieces) == (new.spec(Build()), new.pieces)
    ids = old.tokenizer.compile().encode(" Größe 你好 <|en|>").ids
    assert b"".join(old.pieces[token] for token in ids).decode() == " Größe 你好 <|en|>"
