"""Correcting words and speakers before they are exported."""

import re

from playwright.sync_api import expect

from tests.e2e.web.pages import (
    MARKUP,
    assert_click_plays,
    dialogue,
    export,
    labels_of,
    press,
    transcribe,
)


def test_a_corrected_word_keeps_its_place_in_the_subtitles(page):
    card = transcribe(page)
    before = export(card, "SRT")
    press(card, "Edit")
    (word := card.locator(".finals span", has_text="screen")).click()
    word.select_text()
    page.keyboard.type("tablet")
    page.keyboard.press("Enter")
    card.get_by_role("textbox").fill("A slip.")
    page.keyboard.press("Escape")
    press(card, "Done")
    assert not page.evaluate("seen.players[0].played.length")
    assert export(card, "SRT") == before.replace("screen", "tablet") != before
    assert "tablet" in export(card, "Text")
    assert_click_plays(card, "tablet")


def test_a_correction_stays_text(page):
    card = transcribe(page)
    press(card, "Edit")
    card.get_by_role("textbox").press("Control+a")
    page.evaluate(
        "(pasted) => document.execCommand('insertText', false, pasted)", f"{MARKUP}\n\nend"
    )
    press(card, "Done")
    expect(card.locator(".finals p")).to_have_text(f"{MARKUP} end")
    assert export(card, "Text") == f"{MARKUP} end\n"
    vtt, srt = (re.sub(r"(?m)^(\d.*|WEBVTT)$", "", export(card, each)) for each in ("VTT", "SRT"))
    assert " ".join(vtt.split()) == "&lt;img src=x onerror=alert(1)&gt; &amp; --&gt; {\\an8} end"
    assert not re.search(r"<\w|-->|\{\\", srt)
    assert " ".join(srt.replace("\u2060", "").split()) == f"{MARKUP} end"


def open_dialogue(page, *sides):
    page.get_by_label("Open files by channel").check()
    return transcribe(page, "dialogue.wav", dialogue(*sides))


def choose(card, label, group, choice):
    card.locator(".speaker button:visible").nth(label).click()
    press(card.get_by_role("group", name=group), choice)


def voices_in_exports(card):
    """Of each cue or line. All three formats must agree."""
    text, srt, vtt = (export(card, each) for each in ("Text", "SRT", "VTT"))
    voices = re.findall(r"(?m)^\[(.*?)\]", text)
    assert voices == re.findall(r"(?m)^\[(.*?)\]", srt) == re.findall("<v (.*?)>", vtt)
    return voices


def test_a_turn_is_given_away_speakers_are_merged_and_all_is_undone(page):
    card = open_dialogue(page, 0, 1, 0)
    one, two, new = "Channel 1", "Channel 2", "Speaker 3"
    assert labels_of(card) == voices_in_exports(card) == [one, two, one]
    before = export(card, "SRT")

    choose(card, 2, "Give this turn to", two)
    assert (labels_of(card), voices_in_exports(card)) == ([one, two], [one, two, two])
    press(card, "Edit")  # now each line of a turn can go alone
    choose(card, 1, "Give this turn to", "A new speaker")
    assert labels_of(card) == voices_in_exports(card) == [one, new, two]
    choose(card, 2, "Merge this speaker into", one)
    assert labels_of(card) == voices_in_exports(card) == [one, new, one]
    colours = card.locator(".speaker button").evaluate_all(
        "(all) => all.map((each) => getComputedStyle(each).color)"
    )
    assert colours[0] == colours[2] != colours[1]

    page.keyboard.press("Control+z")
    assert labels_of(card) == [one, new, two]
    press(card, "Redo change")
    for _ in range(3):
        press(card, "Undo change")
    expect(card.get_by_label("Undo change")).to_be_hidden()
    assert export(card, "SRT") == before


def test_a_line_with_two_turns_is_split_and_keeps_its_times(page):
    card = open_dialogue(page, 0, 1)
    press(card, "Edit")
    start = (word := card.locator(".finals span", has_text="while")).get_attribute("data-start")
    word.click()
    press(card.locator(".segment", has_text="while"), "Split at the cursor")
    expect(card.get_by_role("textbox").last).to_have_text(re.compile("^while"))
    choose(card, 2, "Give this turn to", "Channel 1")
    cue = rf"00:00:0{float(start):.3f} --> .*\n<v Channel 1>while I am still"
    assert re.search(rf"<v Channel 2>The words\sappear on the screen\n\n{cue}", export(card, "VTT"))


def test_an_emptied_line_loses_its_label_and_comes_back_after_it_was_left(page):
    card = open_dialogue(page, 0, 1, 0)
    before = export(card, "Text")
    press(card, "Edit")
    card.get_by_role("textbox").nth(1).fill("")
    page.keyboard.press("Enter")
    assert labels_of(card) == ["Channel 1"] * 2
    press(card, "Done")
    assert labels_of(card) == ["Channel 1"]
    expect(card.locator(".finals .segment:visible")).to_have_count(2)
    page.keyboard.press("Control+z")
    assert export(card, "Text") == before


def test_finals_that_come_again_replace_only_what_the_user_left_alone(page):
    replay = """async () => {
      const { Transcript } = await import("./assets/transcript.js");
      const transcript = new Transcript();
      const add = (text, start, end, speaker = 0) =>
        transcript.add({ channel: 0, text, start, end, speaker, words: [] });
      [["one", 0, 1], ["too", 2, 3, 1], ["tree", 4, 5], ["fo", 6, 6.5]].forEach((it) => add(...it));
      transcript.correct(transcript.lines[1], "two");
      transcript.merge(1, 0);
      transcript.expectRepeats();
      [["one", 0, 1], ["to", 2.1, 3], ["three", 4, 5], ["four", 6, 7]].forEach((it) => add(...it));
      add("five", 8, 9, 1);
      return transcript.lines.map(({ text, speaker }) => text + speaker).join(" ");
    }"""
    assert page.evaluate(replay) == "one0 two0 three0 four0 five0"


def test_new_words_share_the_time_of_those_that_they_replace(page):
    correct = """async ([words, space, typed, isTimed]) => {
      const { corrected } = await import("./assets/corrections.js");
      const time = (seconds) => (isTimed ? seconds : null);
      const timed = words.map((word, at) => ({ word, start: time(2 * at), end: time(2 * at + 1) }));
      const heard = { text: words.join(space), start: 0, end: 9, words: timed };
      return corrected(heard, typed).words.map(({ word, start, end }) => `${word} ${start}-${end}`);
    }"""
    for typed, expected in {
        "A, big cat!": "A, 0-1|big 2-3|cat! 4-5",
        "a cat": "a 0-1|cat 4-5",
        "a b g cat": "a 0-1|b 2-2.5|g 2.5-3|cat 4-5",
        "a very big cat sat": "a 0-1|very 1-2|big 2-3|cat 4-5|sat 5-9",
        "a bobcat": "a 0-1|bobcat 2-5",
        "no such dog": "no 0-1|such 2-3|dog 4-5",
        "": "",
    }.items():
        assert "|".join(page.evaluate(correct, [["a", "big", "cat"], " ", typed, True])) == expected
    chinese = page.evaluate(correct, [["你好。", "OK", "吗"], "", "您好。OK吧", True])
    assert chinese == ["您 0-0.5", "好。 0.5-1", "OK 2-3", "吧 4-5"]
    assert page.evaluate(correct, [["a", "cat"], " ", "a dog", False]) == []


def test_the_clock_counts_hours(page):
    clocks = "async (all) => all.map((await import('./assets/text.js')).clock)"
    assert page.evaluate(clocks, [0, 65.9, 600, 3725, 90_000]) == [
        "0:00",
        "1:05",
        "10:00",
        "1:02:05",
        "25:00:00",
    ]
