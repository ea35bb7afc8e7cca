import io
import re
from dataclasses import replace
from itertools import accumulate, pairwise

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone_common.protocol.events import Final, Word
from tritone_common.transcript.cues import to_cues
from tritone_common.transcript.subtitles import to_srt, to_text, to_vtt


def spoken(text, start=0.0, pace=0.3, channel=0):
    words = [
        Word(word, start + index * pace, start + (index + 1) * pace)
        for index, word in enumerate(text.split())
    ]
    return Final(channel, 0, text, start, start + len(words) * pace, words=tuple(words))


def test_the_three_formats():
    finals = [spoken("Hello there, my friend."), spoken(""), spoken("Bye.", start=3661.5)]
    assert to_text(finals) == "Hello there, my friend.\nBye.\n"
    assert to_srt(finals) == (
        "1\n00:00:00,000 --> 00:00:01,200\nHello there, my friend.\n\n"
        "2\n01:01:01,500 --> 01:01:02,500\nBye.\n\n"
    )
    assert to_vtt(finals[:1]) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.200\nHello there, my friend.\n\n"
    )
    assert (to_text([]), to_srt([]), to_vtt([])) == ("", "", "WEBVTT\n\n")


def test_cues_end_at_sentences_and_clauses():
    text = (
        "Mr. Brown came home late. When he had taken off his coat and his heavy boots, "
        "he sat down by the fire and slept until morning."
    )
    cues = to_cues([spoken(text)])
    assert [cue.lines for cue in cues] == [
        ("Mr. Brown came home late.",),
        ("When he had taken off his", "coat and his heavy boots,"),
        ("he sat down by the fire", "and slept until morning."),
    ]
    assert [cue.start for cue in cues] == pytest.approx([0, 1.5, 4.8])


def test_a_pause_ends_a_cue():
    final = Final(0, 0, "wait now", 0, 4, words=(Word("wait", 0, 0.4), Word("now", 3, 3.4)))
    assert [(cue.start, cue.end) for cue in to_cues([final])] == [(0, 1), (3, 4)]


def test_chinese_without_word_times_is_spread_over_its_segment():
    sentence = "今天天气很好，我们一起去公园散步，然后去图书馆看书。"
    cues = to_cues([Final(0, 0, sentence * 2, 10, 22)])
    assert [cue.lines for cue in cues] == [
        ("今天天气很好，我们一起去公园散步，", "然后去图书馆看书。")
    ] * 2
    assert [cue.start for cue in cues] == pytest.approx([10, 16])


def test_channels_are_named_and_interleaved():
    finals = [spoken("Fine.", 2), spoken("How are you?", 0, channel=1)]
    assert to_text(finals) == "[channel 1] How are you?\n[channel 0] Fine.\n"
    assert "\n[channel 0] Fine.\n" in to_srt(finals)
    assert "\n<v channel 1>How are you?\n" in to_vtt(finals)


def test_text_stays_text():
    finals = [spoken("<b>a</b> & {\\an8}\n\n2 --> \x1b[2J")]
    assert "&lt;b&gt;a&lt;/b&gt; &amp; {\\an8} 2 --&gt; [2J" in to_vtt(finals)
    srt = to_srt(finals)
    assert srt.count("-->") == 1 and "<b>" not in srt and "{\\" not in srt


@pytest.mark.parametrize(("write", "format"), [(to_srt, "srt"), (to_vtt, "webvtt")])
def test_ffmpeg_reads_the_files(write, format):
    text = write([spoken("One & two.", 1.25), spoken("Three.", 70)])
    with av.open(io.BytesIO(text.encode()), format=format) as file:
        times = [(packet.pts, packet.duration) for packet in file.demux() if packet.size]
    assert times == [(1250, 1000), (70_000, 1000)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text("ab,.好", min_size=1, max_size=12), min_size=1, max_size=80),
    st.floats(0, 1.5),
    st.booleans(),
)
def test_cues_keep_every_word_and_fit_the_screen(words, pace, has_times):
    final = spoken(" ".join(words), 5, pace)
    cues = to_cues([final if has_times else Final(0, 0, final.text, final.start, final.end)])
    lines = [line for cue in cues for line in cue.lines]
    assert "".join(lines).replace(" ", "") == "".join(words)
    assert all(0 < len(line) + line.count("好") <= 42 for line in lines)
    assert all(len(cue.lines) <= 2 and cue.start < cue.end for cue in cues)
    assert all(before.end <= after.start for before, after in pairwise(cues))


def test_each_cue_has_one_speaker_and_its_label():
    finals = [Final(0, n, text, n, n + 1, speaker=n) for n, text in enumerate(["Yes?", "No."])]
    assert to_text(finals) == "[speaker 0] Yes?\n[speaker 1] No.\n"
    assert to_srt(finals).splitlines()[2::4] == ["[speaker 0] Yes?", "[speaker 1] No."]
    assert to_vtt(finals).splitlines()[3::3] == ["<v speaker 0>Yes?", "<v speaker 1>No."]


WORDS = ["a", "talked", "with,", "end.", "Mr. Lee", "Dr. J. Ode", "x" * 70, "internationalization"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=40), st.integers(0, 1))
def test_lines_fit_with_their_labels_and_none_ends_at_a_title(words, channel):
    final = replace(spoken(" ".join(words)), channel=channel, speaker=11)
    lines = [line for line in to_srt([final]).splitlines() if not re.match(r"\d|$", line)]
    assert all(len(line) <= 42 and not line.endswith(("Mr.", "Dr.", "J.")) for line in lines)
    assert re.sub(r"\[.*?\]| ", "", "".join(lines)) == final.text.replace(" ", "")


def test_a_title_waits_for_the_name_in_the_next_final():
    finals = [Final(0, 0, "I would like to welcome Mr.", 0, 2), Final(0, 1, "Lee.", 3.2, 4)]
    assert [cue.lines for cue in to_cues(finals)] == [("I would like to welcome Mr. Lee.",)]


@pytest.mark.parametrize("count", range(8, 40, 3))
def test_no_line_ends_within_a_chinese_word(count):
    words = (["我们", "今天", "讨论", "房地产", "市场", "的", "发展"] * 6)[:count]
    lines = [line for cue in to_cues([Final(0, 0, "".join(words), 0, 20)]) for line in cue.lines]
    assert set(accumulate(map(len, lines))) <= set(accumulate(map(len, words)))


def test_a_letter_before_a_pause_ends_its_sentence():
    finals = [Final(0, 0, "We go with plan B.", 0, 2), Final(0, 1, "Next item.", 3, 4)]
    assert len(to_cues(finals)) == 2


@pytest.mark.parametrize("tag_seconds", [6.2, 7.84, 20])
@pytest.mark.parametrize("after", ["", "thanks", "and that is all of it"])
@pytest.mark.parametrize("before", ["Sure, it's", "Well, the number on my card, I think, is"])
def test_no_cue_flashes_beside_a_long_tag(before, after, tag_seconds):
    lead = spoken(before)
    rest = spoken(after, lead.end + tag_seconds)
    words = (*lead.words, Word("[PCI]", lead.end, rest.start), *rest.words)
    final = Final(0, 0, f"{before} [PCI] {after}".strip(), 0, rest.end, words=words)
    *cues, _ = to_cues([final, spoken("Next.", rest.end)])
    assert " ".join(line for cue in cues for line in cue.lines) == final.text
    assert all(1 <= cue.end - cue.start < max(7, tag_seconds + 2.1) for cue in cues)
