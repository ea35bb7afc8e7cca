"""Another site's page streams with a token, and never sees the key."""

import httpx

from tests.support.audio import CLIP_TEXT, pcm16, plain, read
from tests.support.servers import Gateway

STREAM = """([url, token, audio]) => new Promise((resolve) => {
  const socket = new WebSocket(url, ["bearer", token]), texts = [];
  socket.onopen = () => {
    socket.send(new Uint8Array(audio.match(/../g).map((byte) => parseInt(byte, 16))));
    socket.send(JSON.stringify({ type: "CloseStream" }));
  };
  socket.onmessage = ({ data }) => texts.push(JSON.parse(data).channel?.alternatives[0].transcript);
  socket.onclose = ({ code }) => resolve([code, texts.join(" ")]);
})"""


def test_a_page_streams_with_a_token(browser, server):
    flags = [f"--triton={server.grpc}", "--api-key=secret", f"--allow-origin={server.url}"]
    with Gateway(*flags) as gateway, browser.new_page() as page:
        page.goto(f"{server.url}/healthz")
        grant = httpx.post(
            f"{gateway.url}/v1/auth/grant",
            json={"ttl_seconds": 600},
            headers={"Authorization": "Token secret"},
            trust_env=False,
        )
        token, audio = grant.json()["access_token"], pcm16(read()).hex()
        url = f"{gateway.ws_url}/v1/listen?encoding=linear16&language=en&endpointing=1500"
        code, text = page.evaluate(STREAM, [url, token, audio])
        assert (code, plain(text)) == (1000, plain(CLIP_TEXT))
        assert page.evaluate(STREAM, [url, token[:-8], audio]) == [1006, ""]
