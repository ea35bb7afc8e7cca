"""Correcting words before they are exported."""

import re

from playwright.sync_api import expect

from tests.e2e.web.pages import (
    MARKUP,
    assert_click_plays,
    export,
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
