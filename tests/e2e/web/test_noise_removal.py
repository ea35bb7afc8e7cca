"""RNNoise in the page, as the real npm gives it."""

import json
import shutil

import httpx
import numpy as np
import pytest
import scipy.signal
import soxr
from playwright.sync_api import expect

from tests.e2e.web.pages import (
    assert_all_is_freed,
    assert_click_plays,
    chromium_only,
    download,
    ended,
    export,
    record_a_sentence_on_each_of_two_devices,
    record_until,
    warns_of_leaving,
)
from tests.support.audio import RATE, read, silence
from tests.support.servers import Gateway
from tritone_common.audio.files import read_audio
from tritone_gateway.page.rnnoise import Rnnoise

needs_npm = pytest.mark.skipif(not (shutil.which("npm") or Rnnoise().script()), reason="needs npm")

# Runs beside the page's worker, since the page itself may not compile WebAssembly.
FRAME = """async ([samples, sources]) => {
  const { Denoiser, loadRnnoise } = await import(new URL("denoiser.js", location));
  const { Framer } = await import(new URL("framer.js", location));
  const wasm = await loadRnnoise();
  const audio = Float32Array.from(JSON.parse(samples));
  const [sent, originals, free] = [[], [], []];
  const framer = new Framer((pcm, original) => sent.push(...pcm) && originals.push(...original));
  for (const [rate, step] of sources) {
    framer.open(rate, new Denoiser(wasm));
    for (let at = 0; at < audio.length; at += step) framer.push(audio.subarray(at, at + step));
    framer.close();
    wasm._free(free[free.push(wasm._malloc(100_000)) - 1]);
  }
  framer.flush();
  return JSON.stringify([sent, originals, free]);
}"""


def delay(one, other):
    return scipy.signal.correlate(one, other).argmax() - (len(other) - 1)


@needs_npm
def test_a_denoised_recording_survives_a_new_device_and_is_played_and_saved_both_ways(page, server):
    page.get_by_label("Noise removal").select_option("rnnoise")
    card = record_a_sentence_on_each_of_two_devices(page)
    page.click("#record")
    expect(ended(page).locator(".note")).to_be_empty()
    assert_all_is_freed(page, server)

    export(card, "Text")
    denoised = read_audio(download(card, "Denoised audio").path())
    assert warns_of_leaving(page)
    expect(card.locator(".unsaved")).to_have_text("Original audio")
    assert_click_plays(card, "voice")
    source = page.evaluate("seen.players[0].src")
    card.get_by_label("Play with noise removed").uncheck()
    assert page.evaluate("seen.players[0].src") != source
    assert page.evaluate("!seen.players[0].paused && seen.players[0].currentTime") > 1
    original = read_audio(download(card, "Original audio").path())
    assert not warns_of_leaving(page)
    assert len(denoised) == len(original)
    end = np.flatnonzero(original)[-1]  # Stop may come after the clip's end
    for part in (slice(0, 3 * RATE), slice(end - 3 * RATE, end)):
        assert delay(denoised[part], original[part]) == 0
        assert not np.allclose(denoised[part], original[part], atol=1e-3)


@needs_npm
@chromium_only("only its driver can run a script in a worker")
def test_noise_goes_and_speech_stays_however_the_audio_is_split(page):
    expect(page.locator("[value=rnnoise]")).to_have_js_property("disabled", False)
    with page.expect_worker() as started:
        page.evaluate("void new Worker('assets/stream.worker.js', { type: 'module' })")
    speech = np.concatenate([silence(1), read()[: 2 * RATE + 77]])
    noisy = speech + np.random.default_rng(0).normal(0, 0.02, len(speech))

    def framed(rate, *steps):
        samples = json.dumps(soxr.resample(noisy, RATE, rate).round(5).tolist())
        given = [samples, [(rate, step) for step in steps]]
        return map(np.array, json.loads(started.value.evaluate(FRAME, given)))

    for rate in (48_000, 44_100, 16_000):
        sent, original, free = framed(rate, 128, 1024)
        assert len(sent) == len(original) == pytest.approx(2 * len(speech), abs=2)
        first, second = np.split(sent, 2)
        assert abs(first - second).max() <= 1
        assert first[RATE // 2 : RATE].std() < original[RATE // 2 : RATE].std() / 10
        assert np.corrcoef(first[: len(speech)], speech)[0, 1] > 0.95
        assert free[0] == free[1]  # nothing was left on the heap


def test_without_rnnoise_the_page_works_and_says_why(page, server, tmp_path):
    bare = {"PATH": str(tmp_path), "TRITONE_CACHE": str(tmp_path)}
    with Gateway("--triton", server.grpc, env=bare) as gateway:
        page.goto(gateway.url)
        page.evaluate("""localStorage["tritone-settings"] = '{"noise": "rnnoise"}'""")
        page.reload()
        expect(page.locator("#noise-note")).to_contain_text("the server has no npm")
        expect(page.locator("[value=rnnoise]")).to_have_js_property("disabled", True)
        expect(page.get_by_label("Noise removal")).to_have_value("off")
        card = record_until(page, "synthetic")
        page.click("#record")
        expect(ended(page).locator(".note")).to_be_empty()
        expect(card.get_by_label("Play with noise removed")).to_be_hidden()
        assert gateway.log.count("give --rnnoise a copy") == 1


@needs_npm
def test_a_local_copy_needs_no_npm_and_only_the_worker_may_compile_it(page, server, tmp_path):
    expect(page.locator("[value=rnnoise]")).to_have_js_property("disabled", False)
    (copy := tmp_path / "copy.js").write_bytes(Rnnoise().script())
    bare = {"PATH": str(tmp_path), "TRITONE_CACHE": str(tmp_path), "TRITONE_RNNOISE": str(copy)}
    with (
        Gateway("--triton", server.grpc, env=bare) as gateway,
        httpx.Client(base_url=gateway.url, trust_env=False) as http,
    ):
        served = http.get("/page/rnnoise.js")
        assert served.content == copy.read_bytes()
        again = http.get("/page/rnnoise.js", headers={"If-None-Match": served.headers["etag"]})
        assert again.status_code == 304
        assert "unsafe" not in http.get("/").headers["content-security-policy"]
