"""The web page, in a real browser whose microphone plays the bundled clip."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.calls import PATIENCE
from tests.e2e.web.pages import FIREFOX, speak, wav
from tests.e2e.web.proxy import Proxy
from tests.support.audio import read, silence
from tests.support.servers import Gateway, free_ports

HERE = Path(__file__).parent
SPOKEN = np.concatenate([silence(0.6), read()])


def launch_chromium(playwright, folder):
    names = [os.environ.get("TRITONE_TEST_CHROMIUM", "chromium"), "chromium-browser"]
    if not (chromium := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs chromium on PATH, or its path in TRITONE_TEST_CHROMIUM")
    (spoken := folder / "spoken.wav").write_bytes(wav(SPOKEN))
    flags = ["--disable-gpu", "--disable-quic", "--use-fake-device-for-media-stream"]
    flags.append(f"--use-file-for-fake-audio-capture={spoken}%noloop")  # anew at each opening
    return playwright.chromium.launch(executable_path=chromium, args=flags)


def launch_firefox(playwright):
    """A stock Firefox, over WebDriver BiDi."""
    preferences = {
        "media.navigator.streams.fake": True,
        "media.navigator.permission.disabled": True,
        "media.autoplay.default": 0,
    }
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=preferences
    )


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        folder = tmp_path_factory.mktemp("microphone")
        yield launch_firefox(playwright) if FIREFOX else launch_chromium(playwright, folder)


@pytest.fixture
def page(browser, server):
    """Fails its test if a script throws, or if the page breaks its security policy."""
    with browser.new_context(permissions=[] if FIREFOX else ["microphone"]) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        speak(page, SPOKEN)
        for script in ["microphone.js", "watch.js"] + ["firefox.js"] * bool(FIREFOX):
            page.add_init_script(f"if (navigator.mediaDevices) {{{(HERE / script).read_text()}}}")
        page.goto(server.url)
        yield page
        # Firefox reports a refused or broken WebSocket as if a script had thrown.
        socket = re.compile("establish a connection|The connection to ws:")
        assert not [each for each in faults if not socket.search(str(each))]


@pytest.fixture
def gateway(server):
    """One of the test's own, not yet started. It comes back on the same port."""
    return Gateway("--triton", server.grpc, "--port", *free_ports(1))


@pytest.fixture
def proxy(page, server):
    """The page is opened through it."""
    with Proxy(server.url) as running:
        page.goto(running.url)
        expect(page.locator("#server")).to_have_attribute("data-ready", "true")
        yield running
