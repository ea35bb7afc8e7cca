"""The web page, in a real Chromium whose microphone plays the bundled clip."""

import os
import re
import shutil
import struct

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.calls import PATIENCE, metric
from tests.support.audio import CLIP, CLIP_SENTENCES, CLIP_TEXT, RATE, pcm16, plain, read, silence
from tests.support.servers import TINY, Gateway, wait_until

MARKUP = "<img src=x onerror=alert(1)> & --> {\\an8}"

# Keeps hold of what the page opens, and of what it shows only for a moment.
WATCH = """
window.seen = { tracks: [], contexts: [], players: [], starts: [], partials: [], loudest: 0 };
const keep = (name, list) => {
  window[name] = new Proxy(window[name], {
    construct: (Kind, given) => list[list.push(new Kind(...given)) - 1],
  });
};
keep("AudioContext", seen.contexts);
keep("Audio", seen.players);
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const media = await getUserMedia(wanted);
  const [track] = media.getTracks();
  const settings = track.getSettings();
  track.getSettings = () => ({ ...settings, sampleRate: window.deviceRate ?? settings.sampleRate });
  seen.tracks.push(track);
  return media;
};
window.Worker = class extends Worker {
  constructor(...given) {
    super(...given);
    this.addEventListener("message", ({ data: { settings } }) => {
      if (settings) seen.starts.push(settings);
    });
  }
};
new MutationObserver(() => {
  seen.partials.push(document.querySelector(".partial:not([hidden])")?.textContent);
  seen.loudest = Math.max(seen.loudest, document.querySelector("#meter")?.ariaValueNow ?? 0);
}).observe(document, { subtree: true, childList: true, attributes: true });
"""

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


def wav_header(data_bytes):
    layout = (b"RIFF", 36 + data_bytes, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data")
    return struct.pack("<4sI8sIHHIIHH4sI", *layout, data_bytes)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    names = [os.environ.get("TRITONE_TEST_CHROMIUM", "chromium"), "chromium-browser"]
    if not (chromium := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs chromium on PATH, or its path in TRITONE_TEST_CHROMIUM")
    spoken = tmp_path_factory.mktemp("microphone") / "spoken.wav"
    pcm = pcm16(np.concatenate([silence(0.6), read()]))
    spoken.write_bytes(wav_header(len(pcm)) + pcm)
    flags = ["--disable-gpu", "--disable-quic", "--use-fake-device-for-media-stream"]
    flags.append(f"--use-file-for-fake-audio-capture={spoken}%noloop")  # anew at each opening
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, server):
    """Fails its test if a script throws, or if anything breaks the content-security policy."""
    with browser.new_context(permissions=["microphone"]) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.add_init_script(WATCH)
        page.goto(server.url)
        yield page
        assert not faults


def ended(page, index=0):
    card = page.locator(".transcript").nth(index)
    expect(card).to_have_attribute("data-state", re.compile("."))
    return card


def transcribe(page, name="hello.flac", content=None):
    index = page.locator(".transcript").count()
    content = CLIP.read_bytes() if content is None else content
    page.set_input_files("#files", {"name": name, "mimeType": "", "buffer": content})
    return ended(page, index)


def words_of(card):
    return plain(" ".join(card.locator(".finals p").all_text_contents()))


def export(card, label):
    with card.page.expect_download() as started:
        card.get_by_role("button", name=label, exact=True).click()
    return started.value.suggested_filename, started.value.path().read_text("utf-8")


def assert_all_is_freed(page, server):
    expect(page.locator("#record")).to_be_enabled()
    expect(page.locator("#record")).to_have_text("Record")
    assert page.evaluate("seen.tracks.every((track) => track.readyState === 'ended')")
    assert page.evaluate("seen.contexts.every((context) => context.state === 'closed')")
    wait_until(lambda: page.title() and not page.workers, PATIENCE, "the worker's end")
    wait_until(lambda: metric(server, "tritone_open_streams") == 0, PATIENCE, "the stream's end")


def assert_click_plays(card, text):
    word = card.locator(".finals span", has_text=text)
    word.click()
    player = "seen.players.at(-1)"
    wait_until(lambda: card.page.evaluate(f"{player}.played.length"), PATIENCE, "playback")
    start = float(word.get_attribute("data-start"))
    assert start - 0.3 < card.page.evaluate(f"{player}.played.start(0)") <= start


def test_speech_becomes_text_even_while_the_page_is_busy(page, server):
    page.click("#record")
    expect(page.locator("#clock")).not_to_have_text("0:00")
    assert page.evaluate(BLOCK) >= 3
    expect(page.locator(".transcript")).to_contain_text("speaking")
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
    page.click("#record")
    expect(page.locator("#clock")).not_to_have_text("0:00")
    expect(page.locator("#clock")).not_to_have_text(re.compile("0:0[012]"))
    page.evaluate("""() => {
      window.deviceRate = 22050;
      seen.tracks[0].stop();
      seen.tracks[0].dispatchEvent(new Event("ended"));
    }""")
    expect(page.locator(".transcript")).to_contain_text(re.compile("synthetic.*synthetic voice"))
    page.get_by_label("Noise suppression").check()
    page.select_option("[name=device]", index=2)
    wait_until(lambda: page.evaluate("seen.contexts.length") == 4, PATIENCE, "the other device")
    page.click("#record")

    sentence = " ".join(plain(CLIP_SENTENCES[0]))
    assert " ".join(words_of(ended(page))).count(sentence) == 2
    assert len(page.evaluate("seen.starts")) == 1
    rates = page.evaluate("seen.contexts.map((context) => context.sampleRate)")
    assert rates[0] != rates[1] == 22050
    used = page.evaluate("seen.tracks.map((track) => track.getSettings())")
    assert [each["noiseSuppression"] for each in used] == [False, False, True, True]
    assert used[3]["deviceId"] == page.input_value("[name=device]") != used[0]["deviceId"]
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


def test_a_dropped_file_is_transcribed_played_and_exported(page, server):
    page.select_option("[name=language]", "en")
    page.get_by_label("Hotwords").fill("Tritone\nNew York, \n")
    page.reload()  # the settings are remembered
    devtools = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(CLIP)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 5, "y": 5, "data": dragged})

    card = ended(page)
    expect(page.locator("#drop")).to_be_hidden()
    assert words_of(card) == plain(CLIP_TEXT)
    [settings] = page.evaluate("seen.starts")
    assert settings["language"] == "en"
    assert [each["phrase"] for each in settings["hotwords"]] == ["Tritone", "New York"]
    assert_click_plays(card, "screen")

    name, text = export(card, "Text")
    assert (name, plain(text)) == ("hello.txt", plain(CLIP_TEXT))
    name, srt = export(card, "SRT")
    cues = re.findall(r"\d\n00:00:(\S+) --> 00:00:(\S+)\n(.+)\n\n", srt)
    assert (name, plain(" ".join(cue[2] for cue in cues))) == ("hello.srt", plain(CLIP_TEXT))
    times = [time for cue in cues for time in cue[:2]]
    assert len(cues) == 2
    assert times == sorted(times)
    assert export(card, "VTT")[1].startswith(f"WEBVTT\n\n00:00:{times[0].replace(',', '.')} --> ")
    assert_all_is_freed(page, server)


def test_a_huge_file_is_not_read_into_memory_and_can_be_cancelled(page, server, tmp_path):
    huge = tmp_path / "huge.wav"
    with huge.open("wb") as file:
        file.write(wav_header(2**31) + pcm16(read()))
        file.truncate(44 + 2**31)  # 18 hours, and next to no disk
    with page.expect_worker() as started:
        page.set_input_files("#files", huge)
    most_unsent = started.value.evaluate("""() => {
      const { send } = WebSocket.prototype;
      const unsent = [];
      return new Promise((resolve) => {
        WebSocket.prototype.send = function (data) {
          send.call(this, data);
          if (unsent.push(this.bufferedAmount) === 20) resolve(Math.max(...unsent));
        };
      });
    }""")
    assert most_unsent <= 2**21
    expect(page.locator(".finals")).to_contain_text("speaking")

    page.get_by_label("Remove").click()
    expect(page.locator("#welcome")).to_be_visible()
    assert_all_is_freed(page, server)


def test_text_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 568})
    named = transcribe(page, MARKUP * 3, b"")
    expect(named.locator("h2")).to_have_text(MARKUP * 3)
    page.evaluate(
        """async (markup) => {
          const { Transcript } = await import("./assets/transcript.js");
          const transcript = new Transcript("title", "name");
          document.querySelector("#transcripts").append(transcript.element);
          const timed = (word, start) => ({ word, start, end: start + 0.5 });
          const untimed = (word) => ({ word, start: null, end: null });
          const finals = [
            { text: markup, start: 0, end: 1, words: markup.split(" ").map(untimed) },
            { text: "你好。OK 吗", start: 3725, words: ["你", "好。", "OK", "吗"].map(
              (word, index) => timed(word, 3725 + index)) },
          ];
          for (const final of finals) transcript.show({ type: "final", ...final });
          transcript.show({ type: "partial", text: markup });
        }""",
        MARKUP,
    )

    card = page.locator(".transcript").last
    assert card.locator(".segment p").all_text_contents() == [MARKUP, "你好。OK 吗", MARKUP]
    assert card.locator(".segment button").all_text_contents() == ["0:00", "1:02:05"]
    assert export(card, "VTT")[1] == (
        "WEBVTT\n\n"
        "00:00:00.000 --> 00:00:01.000\n&lt;img src=x onerror=alert(1)&gt; &amp; --&gt; {\\an8}\n\n"
        "01:02:05.000 --> 01:02:06.500\n你好。\n\n"
        "01:02:07.000 --> 01:02:08.500\nOK 吗\n\n"
    )
    cue = export(card, "SRT")[1].splitlines()[2]
    assert not re.search(r"<\w|-->|\{\\", cue)
    assert cue.replace("\u2060", "") == MARKUP
    page.get_by_role("button", name="Settings").click()
    for part in ("html", "#scroller", "#dock", "#settings"):
        assert page.locator(part).evaluate("(it) => it.scrollWidth <= it.clientWidth"), part


def test_errors_are_shown_plainly(page, server):
    expect(transcribe(page, "empty.wav", b"")).to_contain_text("The file is empty.")
    expect(transcribe(page, "notes.txt", b"not audio " * 99)).to_contain_text("not audio in a")
    page.get_by_label("Hotwords").fill("x" * 101)
    page.click("#record")
    expect(ended(page, 2)).to_contain_text("each of at most 100 characters")
    assert_all_is_freed(page, server)

    page.context.clear_permissions()
    page.context.grant_permissions([])
    page.click("#record")
    expect(page.locator("#problem")).to_contain_text("The microphone is blocked.")
    assert_all_is_freed(page, server)


def test_a_server_that_wants_a_key_and_then_goes_away(page, server):
    keys = ["plain-key", "c2VjcmV0/+密钥=="]  # the second fits no header or subprotocol
    with Gateway("--triton", server.grpc, "--api-key", ",".join(keys)) as locked:
        page.goto(locked.url)
        expect(page.locator("#server")).to_have_text("Needs an API key")
        expect(transcribe(page)).to_contain_text("This server needs an API key.")
        page.get_by_label("API key").fill("wrong")
        expect(transcribe(page)).to_contain_text("The API key is not valid.")
        for key in keys:
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            quiet = transcribe(page, "quiet.wav", wav_header(3200) + bytes(3200))
            expect(quiet).to_contain_text("No speech was found.")
        expect(page.locator("#server")).to_have_text(TINY)
        page.get_by_label("Hotwords").fill("saved")
        assert key not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")

        page.click("#record")
        wait_until(lambda: page.evaluate("seen.starts.length") == 3, PATIENCE, "the stream")
        locked.kill()
    expect(ended(page, 4)).to_contain_text("The connection to the server was lost.")
    expect(page.locator("#server")).to_have_text("Unreachable")
    expect(transcribe(page)).to_contain_text("The server cannot be reached.")
    assert_all_is_freed(page, server)
