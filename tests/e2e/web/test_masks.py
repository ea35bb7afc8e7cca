"""A mask that was asked for is applied, or the request is refused."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.e2e.web.pages import (
    CALL,
    choices,
    done,
    download,
    export,
    labels_of,
    press,
    record_for,
    record_until,
    speak,
    toggle_recording,
    transcribe,
    words_of,
)
from tests.support.audio import RATE
from tests.support.servers import Gateway, free_ports
from tritone_common.audio import AudioFormat
from tritone_common.audio.files import AudioFile, read_audio

CARD_NUMBER = slice(int(9.8 * RATE), int(22.5 * RATE))  # of the call, in four groups


def shows_an_eight(text):
    return re.search("8|eight", text, re.IGNORECASE)


def assert_masked_audio_is_safe(card):
    saved = download(card, "Masked audio")
    assert saved.suggested_filename == "call-masked.wav"
    format = AudioFormat("auto", split_channels=True)
    masked, whole = (np.concatenate(list(AudioFile(each, format))) for each in (saved.path(), CALL))
    assert masked.shape == whole.shape == (len(whole), 2)
    assert abs(masked - whole)[: 8 * RATE].max() < 1e-3
    assert abs(masked[CARD_NUMBER][3 * RATE :]).max() < 0.01 < whole[CARD_NUMBER].std()


def test_a_mask_stays_on_in_a_language_without_it_and_the_file_is_refused(page):
    page.get_by_label("Cards").check()
    page.select_option("[name=language]", "de")
    expect(page.get_by_label("Cards")).to_be_checked()
    expect(problem := page.locator("#redaction-problem")).to_contain_text("redacted in German")
    toggle_recording(page)
    expect(page.get_by_label("Cards")).to_be_focused()
    card = transcribe(page, "call.ogg", CALL.read_bytes())
    expect(card).to_contain_text("Numbers cannot be redacted in German.")
    assert not page.evaluate("seen.starts")

    page.select_option("[name=language]", "en")
    expect(problem).to_be_empty()
    press(card, "Retry with current settings")
    expect(done(page).locator(".status")).to_contain_text("Redacted")
    assert "[PCI]" in (text := export(card, "Text"))
    assert not shows_an_eight(text)
    assert_masked_audio_is_safe(card)


def test_detected_german_is_refused_in_plain_words(page, speech):
    page.get_by_label("Cards").check()
    german = min((speech / "other").glob("fleurs-de*.flac"))
    card = transcribe(page, german.name, german.read_bytes())
    expect(card.locator(".failure")).to_contain_text("Numbers cannot be redacted in German")


def test_a_mask_of_the_server_cannot_be_turned_off_and_outlasts_it(page, server):
    flags = ["--triton", server.grpc, "--port", *free_ports(1)]
    with Gateway(*flags, "--redact=ssn") as redacting:
        page.goto(redacting.url)
        assert len(choices(page, "language")) == 4
        expect(page.get_by_label("IDs")).to_be_checked()
        expect(page.get_by_label("IDs")).to_be_disabled()
        record_until(page, "Hello")
        redacting.kill()
    with Gateway(*flags):
        toggle_recording(page)
        done(page)
    assert [each["redact"] for each in page.evaluate("seen.starts")] == [["ssn"]] * 2


def test_a_mask_that_is_ticked_late_covers_all_that_is_under_way(page, proxy):
    speak(page, read_audio(CALL)[CARD_NUMBER])
    page.select_option("[name=language]", "en")
    card = record_until(page, "Listening")
    press(card, "Edit")
    card.get_by_role("textbox").first.fill("My own words.")
    with proxy.down():
        file = transcribe(page, "call.ogg", CALL.read_bytes())
        page.get_by_label("Cards").check()
    expect(card.locator(".finals")).to_contain_text("[PCI]")
    expect(done(page, 1)).to_contain_text("[PCI]")
    assert not shows_an_eight(export(file, "Text"))

    press(card, "Previous version")
    expect(card).to_contain_text("My own words.")
    expect(card).to_contain_text("This version was stopped when a mask was ticked.")
    assert [each["redact"] for each in page.evaluate("seen.starts")] == [[], ["pci"], ["pci"]]


def test_the_cues_around_a_tag_can_be_read(page, speech):
    page.get_by_label("Cards").check()
    srt = export(transcribe(page, "call.wav", (speech / "cases/call.wav").read_bytes()), "SRT")
    times = [
        60 * int(m) + int(s) / 1000 for m, s in re.findall(r"00:(..):(\d{5})", srt.replace(",", ""))
    ]
    assert "[PCI]" in srt
    assert min(np.diff(times)[::2]) > 0.99, srt


def test_an_outage_within_a_card_number_shows_no_more_of_it(page, proxy):
    speak(page, read_audio(CALL)[CARD_NUMBER])
    page.select_option("[name=language]", "en")
    page.get_by_label("Cards").check()
    card = record_until(page, "Listening")
    expect(card.locator(".finals")).to_contain_text("[PCI]")
    with proxy.down():
        record_for(page, 3)
    expect(card.locator(".time").last).to_have_text(re.compile("0:1."))  # the last group
    toggle_recording(page)
    assert set(words_of(done(page))[4:]) == {"pci"}
    assert not shows_an_eight(page.evaluate("[...seen.texts].join()"))

    masked = read_audio(download(card, "Masked audio").path())
    expect(card.locator(".unsaved:visible")).to_have_text("Unmasked audio")
    whole = read_audio(download(card, "Unmasked audio").path())
    assert len(masked) == len(whole)
    assert whole[3 * RATE :].std() > 0.01
    assert abs(masked[3 * RATE :]).max() < 0.01


def test_a_call_is_opened_by_channel_and_a_deleted_tag_still_silences(page):
    page.select_option("[name=language]", "en")
    page.get_by_label("Cards").check()
    page.get_by_label("Open files by channel").check()
    card = transcribe(page, "call.ogg", CALL.read_bytes())
    assert labels_of(card) == [f"Channel {number}" for number in (1, 2, 1, 2, 1)]
    press(card, "Edit")
    card.get_by_role("textbox").filter(has_text="[PCI]").last.fill("A number.")
    assert_masked_audio_is_safe(card)
