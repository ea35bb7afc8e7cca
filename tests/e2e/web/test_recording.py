"""The microphone, from Record to Stop."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.e2e.calls import PATIENCE
from tests.e2e.web.pages import (
    FIREFOX,
    assert_all_is_freed,
    assert_click_plays,
    chromium_only,
    ended,
    record_a_sentence_on_each_of_two_devices,
    record_for,
    record_until,
    speak,
    toggle_recording,
    transcribe,
    unplug,
    words_of,
)
from tests.support.audio import CLIP_SENTENCES, CLIP_TEXT, RATE, plain, silence
from tests.support.servers import wait_until

# Holds the main thread until the server has heard three more seconds, or it is clear that it won't.
BLOCK = """() => {
  const heard = () => {
    const request = new XMLHttpRequest();
    request.open("GET", "metrics", false);
    request.send();
    return Number(request.response.match(/^tritone_audio_seconds_total (.*)/m)[1]);
  };
  const before = heard();
  for (let tries = 0; tries < 60 && heard() - before < 3; tries++) {
    for (const until = Date.now() + 300; Date.now() < until; );
  }
  return heard() - before;
}"""


def test_speech_becomes_text_even_while_the_page_is_busy(page, server):
    page.click("#record")
    expect(page.locator("#clock")).not_to_have_text("0:00")
    assert page.evaluate(BLOCK) >= 3 or FIREFOX  # there the audio waits for the main thread
    expect(page.locator(".finals")).to_contain_text("speaking")
    page.click("#record")

    card = ended(page)
    assert words_of(card) == plain(CLIP_TEXT)
    expect(card.locator(".partial")).to_be_hidden()
    assert any(page.evaluate("seen.partials"))
    assert page.evaluate("seen.loudest") > 50
    assert float(page.inner_text("#latency").removesuffix(" s")) > 0.3  # the endpoint's wait
    assert_all_is_freed(page, server)
    assert_click_plays(card, "screen")
    last_word = float(card.locator(".finals span").last.get_attribute("data-start"))
    assert page.evaluate("seen.players[0].duration") > last_word


def test_a_recording_survives_an_unplugged_device_and_a_new_rate(page, server):
    record_a_sentence_on_each_of_two_devices(page)
    speak(page, silence(1))
    page.get_by_label("Noise removal").select_option("browser")
    wait_until(lambda: page.evaluate("seen.tracks.length") == 3, PATIENCE, "the suppression")
    page.locator("[name=device]").select_option(
        page.locator("[name=device] option").last.get_attribute("value")
    )
    wait_until(lambda: page.evaluate("seen.tracks.length") == 4, PATIENCE, "the other device")
    page.click("#record")

    assert words_of(ended(page)) == 2 * plain(CLIP_SENTENCES[0])
    assert len(page.evaluate("seen.starts")) == 1
    used = page.evaluate("seen.tracks.map((track) => track.getSettings())")
    assert used[3]["deviceId"] == page.input_value("[name=device]")
    if not FIREFOX:  # its simulated microphone is a single device, without suppression
        assert [each["noiseSuppression"] for each in used] == [False, False, True, True]
        assert used[3]["deviceId"] != used[0]["deviceId"]
    assert_all_is_freed(page, server)


def test_resampling_keeps_speech_and_time_and_drops_what_would_alias(page):
    resample = """async ([rate, hertz, step]) => {
      const { Resampler } = await import("./assets/resampler.js");
      const wave = (_, index) => Math.sin((2 * Math.PI * hertz * index) / rate);
      const tone = Float32Array.from({ length: rate / 10 }, wave);
      const resampler = new Resampler(rate, 16000);
      const pieces = [];
      for (let at = 0; at < tone.length; at += step) {
        pieces.push(resampler.push(tone.subarray(at, at + step)));
      }
      return JSON.stringify([...pieces.flat(), ...resampler.finish()]);
    }"""

    def output(*given):
        return np.array(page.evaluate(resample, given)[1:-1].split(","), float)

    tone = np.sin(2 * np.pi * 3000 * np.arange(1600) / RATE)
    for rate in (8000, 16000, 22050, 44100, 48000, 192000):
        whole = output(rate, 3000, rate)
        assert whole[100:-100] == pytest.approx(tone[100:-100], abs=1e-3)
        assert output(rate, 3000, 7) == pytest.approx(whole, abs=1e-6)
        if rate > RATE:
            assert abs(output(rate, 9000, 128)[100:-100]).max() < 1e-3


def test_a_double_click_starts_or_stops_once_and_playback_gives_way(page, server):
    assert_click_plays(transcribe(page), "Hello")
    page.dblclick("#record")
    expect(page.locator("#record")).to_have_text("Stop")
    assert page.evaluate("seen.players[0].paused && !seen.players[0].ended")
    record_for(page, 2)
    page.click("#record")
    expect(page.locator("#record[aria-disabled=false]")).to_have_text("Record")
    page.mouse.down(click_count=2)  # the second half, however soon the recording has stopped
    page.mouse.up(click_count=2)
    assert page.inner_text("#record") == "Record"
    ended(page, 1)
    assert_all_is_freed(page, server)


def test_an_unanswered_prompt_says_so_and_can_be_cancelled(page, server):
    page.evaluate("""() => {
      const { getUserMedia } = navigator.mediaDevices;
      const answered = new Promise((resolve) => (window.allow = resolve));
      navigator.mediaDevices.getUserMedia = (wanted) => answered.then(() => getUserMedia(wanted));
    }""")
    toggle_recording(page)
    expect(page.get_by_text("If the browser asks, allow it")).to_be_visible()
    expect(page.locator("#record")).to_have_text("Cancel")
    toggle_recording(page)
    expect(page.locator("#prompt")).to_be_hidden()
    page.evaluate("allow()")
    wait_until(lambda: page.evaluate("seen.tracks.length"), PATIENCE, "the late microphone")
    assert_all_is_freed(page, server)
    expect(page.locator("#welcome")).to_be_visible()


def test_a_recording_whose_last_microphone_goes_says_that_it_has_ended(page):
    card = record_until(page, "Hello")
    page.evaluate("""() => {
      const none = new DOMException("", "NotFoundError");
      navigator.mediaDevices.getUserMedia = () => Promise.reject(none);
    }""")
    unplug(page)
    problem = page.locator("#problem")
    expect(problem).to_have_text("The recording has ended: no microphone was found.")
    expect(card.get_by_role("button", name="Audio")).to_be_visible()
    page.evaluate("navigator.mediaDevices.dispatchEvent(new Event('devicechange'))")
    expect(problem).to_be_empty()


@pytest.mark.skipif(bool(FIREFOX), reason="its own microphone only hums")
def test_the_browsers_own_device_is_heard(page):
    page.evaluate("delete window.spoken")
    record_until(page, "words appear on the screen")


def test_the_stable_words_of_a_partial_look_like_a_final(page):
    card = record_until(page, "Hello")
    expect(card.locator(".finals p")).to_have_count(1)
    show = """async (partial) => {
      const data = { type: "partial", connection: 1, segment: 99, ...partial };
      const [worker] = seen.workers;
      const take = worker.onmessage;
      take({ data });
      worker.onmessage = null;
      await new Promise(requestAnimationFrame);
      worker.onmessage = take;
      const look = (part) => [part.textContent, getComputedStyle(part).color];
      return [...document.querySelectorAll(".finals p, .stable, .unstable")].map(look);
    }"""
    final, *_, stable, rest = page.evaluate(show, {"text": "𠮷野家 is open", "stable": 6})
    assert (stable[0], rest[0]) == ("𠮷野家 is", " open")
    assert final[1] == stable[1] != rest[1]


@chromium_only("only its permission can be withdrawn")
def test_a_blocked_microphone_says_so(page, server):
    page.context.clear_permissions()
    page.context.grant_permissions([])
    page.click("#record")
    expect(page.locator("#problem")).to_contain_text("The microphone is blocked.")
    assert_all_is_freed(page, server)
    page.context.grant_permissions(["microphone"])
    expect(page.locator("#problem")).to_be_empty()
