"""What a user does on the page, and what they should find."""

import base64
import os
import re
import struct
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.e2e.calls import PATIENCE, metric
from tests.support.audio import CLIP, RATE, pcm16, plain, read
from tests.support.servers import wait_until

FIREFOX = os.environ.get("TRITONE_TEST_FIREFOX")
_SAVED = tempfile.TemporaryDirectory()
CALL = CLIP.with_name("call.ogg")  # one side on each channel, and a card number
BETWEEN_SENTENCES = int(3.3 * RATE)  # of the clip
MARKUP = "<img src=x onerror=alert(1)> & --> {\\an8}"


def chromium_only(because):
    return pytest.mark.skipif(bool(FIREFOX), reason=f"needs Chromium: {because}")


def wav_header(data_bytes, channels=1):
    format = (16, 1, channels, RATE, 2 * channels * RATE, 2 * channels, 16)
    layout = (b"RIFF", 36 + data_bytes, b"WAVEfmt ", *format, b"data")
    return struct.pack("<4sI8sIHHIIHH4sI", *layout, data_bytes)


def wav(samples):
    return wav_header(2 * samples.size, samples.size // len(samples)) + pcm16(samples)


def dialogue(*sides):
    """A file in which the clip's two sentences take turns, each on the channel given for it."""
    sentences = np.split(read(), [BETWEEN_SENTENCES])
    turns = [np.pad(sentences[turn % 2], (0, RATE)) for turn in range(len(sides))]
    return wav(
        np.concatenate([np.outer(a, np.eye(2)[b]) for a, b in zip(turns, sides, strict=True)])
    )


def speak(page, samples):
    """What the microphone plays from now on, at each opening."""
    script = f"window.spoken = '{base64.b64encode(wav(samples)).decode()}'"
    page.add_init_script(script)
    page.evaluate(f"void ({script})")


def unplug(page, next_rate=None):
    page.evaluate(
        """(rate) => {
          window.deviceRate = rate ?? undefined;
          seen.tracks.at(-1).stop();
          seen.tracks.at(-1).dispatchEvent(new Event("ended"));
        }""",
        next_rate,
    )


def record_a_sentence_on_each_of_two_devices(page):
    """Each is said to its end, since a word that is cut off may spoil the next."""
    speak(page, read()[:BETWEEN_SENTENCES])
    card = record_until(page, "Hello")
    expect(card.locator(".finals")).to_contain_text("voice")
    unplug(page, next_rate=22050)
    wait_until(lambda: page.evaluate("rateHeard()") == 22050, PATIENCE, "the new device")
    expect(card.locator(".finals")).to_contain_text(re.compile("voice.*voice", re.DOTALL))
    return card


def seconds_recorded(page):
    minutes, seconds = page.inner_text("#clock").split(":")
    return 60 * int(minutes) + int(seconds)


def record_for(page, seconds):
    until = seconds_recorded(page) + seconds
    wait_until(lambda: seconds_recorded(page) >= until, PATIENCE, "the recording to go on")


def record_all_that_is_spoken(page):
    """The recording's clock cannot tell, since a device may take any time to open."""
    wait_until(lambda: page.evaluate("window.played === spoken"), PATIENCE, "the speech to end")
    record_for(page, 1)


def toggle_recording(page):
    """By keyboard, since two clicks in quick succession count as one."""
    page.press("#record", "Enter")


def add_files(page, files):
    """Their contents, by name."""
    chosen = [{"name": name, "mimeType": "", "buffer": files[name]} for name in files]
    page.set_input_files("#files", chosen)


def ended(page, index=0):
    card = page.locator(".transcript").nth(index)
    expect(card).to_have_attribute("data-state", re.compile("."))
    return card


def done(page, index=0):
    expect(card := page.locator(".transcript").nth(index)).to_have_attribute("data-state", "done")
    return card


def transcribe(page, name="hello.flac", content=None):
    index = page.locator(".transcript").count()
    content = CLIP.read_bytes() if content is None else content
    add_files(page, {name: content})
    return ended(page, index)


def words_of(card):
    return plain(" ".join(card.locator(".finals p").all_text_contents()))


def labels_of(card):
    return card.locator(".speaker button:visible").all_text_contents()


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def download(card, label):
    if FIREFOX:
        press(card, label)
        taken = wait_until(lambda: card.page.evaluate("saved.pop()"), PATIENCE, "the download")
        (file := Path(_SAVED.name) / "download").write_bytes(base64.b64decode(taken["contents"]))
        return SimpleNamespace(suggested_filename=taken["name"], path=lambda: file)
    with card.page.expect_download() as started:
        press(card, label)
    return started.value


def export(card, label):
    return download(card, label).path().read_text("utf-8")


def record_until(page, text):
    card = page.locator(".transcript").nth(page.locator(".transcript").count())
    toggle_recording(page)
    expect(page.locator("#dock.recording")).to_be_visible()
    expect(card).to_contain_text(text)
    return card


def warns_of_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def titles(page):
    return page.locator(".transcript h2").all_text_contents()


def choices(page, name):
    expect(page.locator(f"[name={name}]")).to_be_visible()
    return page.locator(f"[name={name}] option").all_text_contents()


def assert_all_is_freed(page, server):
    expect(page.locator("#record")).to_be_enabled()
    expect(page.locator("#record")).to_have_text("Record")
    assert page.evaluate("seen.tracks.every((track) => track.readyState === 'ended')")
    assert page.evaluate("seen.contexts.every((context) => context.state === 'closed')")
    wait_until(lambda: page.title() and not page.workers, PATIENCE, "the worker's end")
    wait_until(lambda: metric(server, "tritone_open_streams") == 0, PATIENCE, "the stream's end")


def assert_click_plays(card, text):
    word = card.locator(".finals span", has_text=text).first
    word.click()
    player = "seen.players.at(-1)"
    wait_until(lambda: card.page.evaluate(f"{player}.played.length"), PATIENCE, "playback")
    start = float(word.get_attribute("data-start"))
    assert start - 0.3 < card.page.evaluate(f"{player}.played.start(0)") <= start
