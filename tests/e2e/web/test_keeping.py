"""No slip of the hand loses a transcript."""

import signal

from playwright.sync_api import expect

from tests.e2e.web.pages import (
    add_files,
    assert_all_is_freed,
    assert_click_plays,
    download,
    ended,
    export,
    press,
    record_until,
    titles,
    transcribe,
    warns_of_leaving,
    words_of,
)
from tests.support.audio import CLIP, CLIP_SENTENCES, CLIP_TEXT, RATE, plain
from tritone_common.audio.files import read_audio


def test_a_double_click_removes_one_and_undo_brings_it_back(page):
    names = ["one.flac", "two.flac", "three.flac"]
    add_files(page, dict.fromkeys(names, CLIP.read_bytes()))
    ended(page, 2)
    page.get_by_label("Remove", exact=True).first.dblclick()
    assert titles(page) == names[1:]
    expect(page.locator("#removed")).to_contain_text("Removed one.flac")
    page.get_by_label("Remove", exact=True).last.press("Enter")
    expect(page.locator("#removed")).to_contain_text("Removed 2 transcripts, last three.flac")
    page.keyboard.press("Enter")  # the focus has gone to Undo
    press(page, "Undo")
    assert titles(page) == names
    assert words_of(ended(page)) == plain(CLIP_TEXT)
    expect(page.locator("#removed")).to_be_hidden()

    press(ended(page), "Remove")
    press(page, "Dismiss")
    expect(page.locator("#removed")).to_be_hidden()
    assert page.evaluate("seen.players.map((each) => Boolean(each.src))") == [False, True, True]


def test_a_file_that_was_cancelled_is_taken_up_again(page, gateway):
    with gateway:
        page.goto(gateway.url)
        gateway.process.send_signal(signal.SIGSTOP)
        add_files(page, dict.fromkeys(["running.flac", "waiting.flac"], CLIP.read_bytes()))
        for _ in range(2):
            page.get_by_label("Remove", exact=True).last.press("Enter")
        gateway.process.send_signal(signal.SIGCONT)
        for _ in range(2):
            press(page, "Undo")
        assert [words_of(ended(page, index)) for index in (0, 1)] == [plain(CLIP_TEXT)] * 2
    assert titles(page) == ["running.flac", "waiting.flac"]


def test_a_recording_is_not_lost_to_the_cross_or_to_a_reload(page, server):
    assert not warns_of_leaving(page)
    press(record_until(page, "synthetic voice"), "Remove")
    assert_all_is_freed(page, server)
    assert warns_of_leaving(page)
    press(page, "Undo")
    card = ended(page)
    assert words_of(card)[:6] == plain(CLIP_SENTENCES[0])
    assert_click_plays(card, "voice")

    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    export(card, "Text")
    assert warns_of_leaving(page)
    assert len(read_audio(download(card, "Audio").path())) > 3 * RATE
    assert not warns_of_leaving(page)
    press(card, "Edit")
    card.get_by_role("textbox").first.fill("Changed.")
    assert warns_of_leaving(page)
    press(card, "Remove")
    assert warns_of_leaving(page)
    page.get_by_label("Dismiss").press("Enter")
    assert not warns_of_leaving(page)


def test_a_text_behind_a_refused_version_is_still_unsaved(page):
    card = transcribe(page)
    page.get_by_label("Hotwords").fill("x" * 101)
    press(card, "Edit")
    press(card, "Transcribe again")
    expect(card.locator(".status")).to_have_text("Failed")
    assert warns_of_leaving(page)
    press(card, "Previous version")
    assert plain(export(card, "Text")) == plain(CLIP_TEXT)
    assert not warns_of_leaving(page)
