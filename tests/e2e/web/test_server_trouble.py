"""A server that wants a key, stops, freezes or falls silent."""

import signal

import httpx
from playwright.sync_api import expect

from tests.e2e.web.pages import (
    add_files,
    assert_all_is_freed,
    done,
    download,
    ended,
    export,
    press,
    record_all_that_is_spoken,
    record_for,
    record_until,
    speak,
    titles,
    toggle_recording,
    transcribe,
    unplug,
    warns_of_leaving,
    wav,
    words_of,
)
from tests.support.audio import CLIP, CLIP_SENTENCES, CLIP_TEXT, RATE, plain, read, silence
from tests.support.servers import TINY, Gateway
from tritone_common.audio.files import read_audio

PROMPTLY = 15_000  # ms; the page needs up to 7 s, and the machine may be busy


def test_a_wrong_key_is_told_beside_its_field(page, server):
    keys = ["plain-key", "c2VjcmV0/+密钥=="]  # the second fits no header or subprotocol
    with Gateway("--triton", server.grpc, "--api-key", ",".join(keys)) as locked:
        page.goto(locked.url)
        field, problem = page.get_by_label("API key"), page.locator("#key-problem")
        expect(problem).to_have_text("This server needs an API key.")
        page.click("#record")
        expect(field).to_be_focused()
        field.fill("wrong")
        expect(problem).to_have_text("The API key is not valid.")
        expect(card := transcribe(page)).to_contain_text("The API key is not valid.")
        for key in keys:
            field.fill(key)
            expect(transcribe(page, "quiet.wav", wav(silence(0.1)))).to_contain_text("No speech")
            expect(problem).to_be_empty()
        expect(page.locator("#server")).to_have_text(TINY)
        assert "synthetic" in export(done(page), "SRT")
        expect(card.locator(".failure")).to_be_hidden()
        page.get_by_label("Hotwords").fill("saved")
        assert key not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
        for route in ("subtitles", "masked-audio"):
            assert httpx.post(f"{locked.url}/page/{route}", trust_env=False).status_code == 401


def test_files_outlast_an_outage_on_their_own_cards_with_their_own_settings(page, proxy):
    names = ["one.flac", "two.flac", "three.flac"]
    page.select_option("[name=language]", "en")
    first = transcribe(page)
    with proxy.down():
        add_files(page, dict.fromkeys(names, CLIP.read_bytes()))
        expect(ended(page, 3)).to_contain_text("The server cannot be reached.")
        page.select_option("[name=language]", "de")
        press(first, "SRT")
        expect(first).to_contain_text("subtitles need it")
        assert plain(export(first, "Text")) == plain(CLIP_TEXT)
        press(first, "VTT")
        expect(first).to_contain_text("subtitles need it")

        press(ended(page, 2), "Retry")
        expect(ended(page, 2).get_by_role("button", name="Retry")).to_be_visible()
        expect(page.locator("#interrupted")).to_contain_text("3 transcripts did not finish")
        press(page, "Retry all")
        ended(page, 3)
        assert len(page.evaluate("seen.workers")) == 1 + 3 + 1 + 3
    assert [words_of(done(page, index)) for index in (1, 2, 3)] == [plain(CLIP_TEXT)] * 3
    expect(page.locator(".problem:visible, .notice:visible")).to_have_count(0)
    assert titles(page)[1:] == names
    assert {each["language"] for each in page.evaluate("seen.starts")} == {"en"}


def test_captions_resume_when_the_server_returns_and_fill_the_gap(page, gateway):
    with gateway:
        page.goto(gateway.url)
        card = record_until(page, "Hello")
        press(card, "Edit")
        card.get_by_role("textbox").fill("My own words.")
        gateway.kill()
    expect(card).to_contain_text("Still recording")
    assert warns_of_leaving(page)
    record_for(page, 2)
    with gateway:
        expect(card.locator(".finals")).to_contain_text("speaking")
        expect(card.locator(".status")).to_have_text("Listening")
        expect(page.locator(".problem:visible")).to_have_count(0)
        toggle_recording(page)
        assert words_of(done(page)) == plain(f"My own words. {CLIP_SENTENCES[1]}")
        assert 3.5 < float(card.locator(".time").last.get_attribute("data-start")) < 5
        assert titles(page) == ["Recording 1"]
        assert_all_is_freed(page, gateway)


def test_a_recording_changes_device_and_stops_without_a_server_but_none_starts(page, proxy, server):
    speak(page, silence(1))
    card = record_until(page, "Listening")
    with proxy.down():
        expect(card).to_contain_text("Still recording")
        page.get_by_label("Noise removal").select_option("browser")
        record_for(page, 1)
        speak(page, read()[: int(3.7 * RATE)])
        unplug(page)
        record_all_that_is_spoken(page)
        toggle_recording(page)
        assert len(read_audio(download(card, "Audio").path())) > 4 * RATE
        expect(page.locator("#problem")).to_be_empty()

        toggle_recording(page)
        expect(page.locator("#server-problem")).to_contain_text("The server cannot be reached.")
        expect(page.locator("#record")).to_have_text("Record")
        assert page.evaluate("seen.tracks.length") == 3
    assert "synthetic" in words_of(done(page))  # of the device after the unplugged one
    expect(page.locator(".problem:visible")).to_have_count(0)
    assert_all_is_freed(page, server)


def test_a_connection_that_falls_silent_is_noticed_and_replaced(page, proxy):
    card = record_until(page, "Hello")
    with proxy.swallowing():
        expect(card).to_contain_text("The connection to the server was lost.", timeout=PROMPTLY)
        retry = card.get_by_role("button", name="Retry").element_handle()
        expect(page.locator("#server")).to_have_attribute("data-ready", "false")
    expect(page.locator("#server")).to_have_attribute("data-ready", "true")
    expect(card.locator(".finals")).to_contain_text("speaking")
    retry.dispatch_event("click")  # one that comes just too late
    toggle_recording(page)
    assert words_of(done(page)) == plain(CLIP_TEXT)


def test_stop_does_not_wait_for_a_frozen_server(page, gateway):
    problem = page.locator("#server-problem")
    with gateway:
        page.goto(gateway.url)
        card = record_until(page, "Hello")
        gateway.process.send_signal(signal.SIGSTOP)
        record_for(page, 3)
        page.click("#record")
        expect(page.locator("#record[aria-disabled=false]")).to_have_text(
            "Record", timeout=PROMPTLY
        )
        expect(card.get_by_label("Play", exact=True)).to_be_enabled()
        expect(problem).to_contain_text("The server cannot be reached.", timeout=PROMPTLY)
        expect(card.locator(".failure")).to_be_visible(timeout=PROMPTLY)
        gateway.process.send_signal(signal.SIGCONT)
        expect(problem).to_be_empty(timeout=PROMPTLY)
        assert words_of(done(page))[:6] == plain(CLIP_SENTENCES[0])
        assert_all_is_freed(page, gateway)
