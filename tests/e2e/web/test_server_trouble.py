"""A server that wants a key, stops or freezes."""

import re
import signal

import httpx
from playwright.sync_api import expect

from tests.e2e.calls import PATIENCE
from tests.e2e.web.pages import (
    add_files,
    assert_all_is_freed,
    ended,
    export,
    press,
    record_until,
    titles,
    transcribe,
    warns_of_leaving,
    wav,
    words_of,
)
from tests.support.audio import CLIP, CLIP_SENTENCES, CLIP_TEXT, plain, silence
from tests.support.servers import TINY, Gateway, wait_until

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
        press(card, "Retry")
        assert "synthetic" in export(ended(page), "SRT")
        page.get_by_label("Hotwords").fill("saved")
        assert key not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
        assert httpx.post(f"{locked.url}/page/subtitles", trust_env=False).status_code == 401


def test_files_that_a_stopped_server_left_are_retried(page, gateway):
    names = ["one.flac", "two.flac", "three.flac"]
    with gateway:
        page.goto(gateway.url)
        page.select_option("[name=language]", "en")
        done = transcribe(page)
        gateway.process.send_signal(signal.SIGSTOP)
        add_files(page, dict.fromkeys(names, CLIP.read_bytes()))
        gateway.kill()
    expect(ended(page, 3)).to_contain_text("The server cannot be reached.")
    press(done, "SRT")
    expect(done).to_contain_text("subtitles need it")
    assert plain(export(done, "Text")) == plain(CLIP_TEXT)

    page.select_option("[name=language]", "de")
    with gateway:
        press(ended(page, 2), "Retry")
        expect(page.locator("#interrupted")).to_contain_text("2 transcripts did not finish")
        press(page, "Retry all")
        assert [words_of(ended(page, index)) for index in (1, 2, 3)] == [plain(CLIP_TEXT)] * 3
    assert titles(page)[1:] == names
    assert {each["language"] for each in page.evaluate("seen.starts")} == {"en"}


def test_a_recording_outlasts_its_server_and_none_starts_without_one(page, gateway):
    problem = page.locator("#server-problem")
    with gateway:
        page.goto(gateway.url)
        card = record_until(page, "Hello")
        gateway.kill()
    expect(card).to_contain_text("The connection to the server was lost.")
    expect(card).to_contain_text("Still recording")
    expect(page.locator("#clock")).to_have_text(re.compile("0:(09|[1-5].)"))
    page.click("#record")
    expect(card.get_by_role("button", name="Retry")).to_be_visible()

    page.click("#record")
    expect(problem).to_contain_text("The server cannot be reached.", timeout=PROMPTLY)
    expect(page.locator("#record")).to_be_enabled()
    assert page.evaluate("seen.tracks.length") == 1
    with gateway:
        expect(problem).to_be_empty(timeout=PROMPTLY)
        expect(page.locator("#problem")).to_be_empty()
        press(card, "Retry")
        expect(page.locator("[data-state=done]")).to_be_visible()
        assert titles(page) == ["Recording 1"]
        assert words_of(ended(page)) == plain(CLIP_TEXT)
        assert_all_is_freed(page, gateway)


def test_a_microphone_that_cannot_restart_without_the_server_keeps_its_audio(page, gateway):
    with gateway:
        page.goto(gateway.url)
        page.click("#record")
        wait_until(lambda: page.evaluate("seen.starts.length"), PATIENCE, "the stream")
        gateway.kill()
    expect(card := ended(page)).to_contain_text("Still recording")
    assert warns_of_leaving(page)
    page.get_by_label("Noise removal").select_option("browser")
    expect(page.locator("#problem")).to_contain_text("the server did not answer")
    expect(card.get_by_role("button", name="Audio")).to_be_visible()
    with gateway:
        expect(page.locator("#problem")).to_be_empty(timeout=PROMPTLY)


def test_stop_does_not_wait_for_a_frozen_server(page, gateway):
    problem = page.locator("#server-problem")
    with gateway:
        page.goto(gateway.url)
        card = record_until(page, "Hello")
        gateway.process.send_signal(signal.SIGSTOP)
        expect(page.locator("#clock")).not_to_have_text(re.compile("0:0[0-3]"))
        page.click("#record")
        expect(card.locator(".status")).to_have_text("Finishing", timeout=PROMPTLY)
        expect(page.locator("#record")).to_be_enabled()
        expect(card.get_by_label("Play", exact=True)).to_be_enabled()
        expect(problem).to_contain_text("The server cannot be reached.", timeout=PROMPTLY)
        gateway.process.send_signal(signal.SIGCONT)
        expect(problem).to_be_empty(timeout=PROMPTLY)
        assert words_of(ended(page))[:6] == plain(CLIP_SENTENCES[0])
        assert_all_is_freed(page, gateway)
