"""`deepgram-sdk` and `openai` get tokens from one gateway, and use them on another."""

import base64
import signal

import httpx
import openai
import pytest
from deepgram import AsyncDeepgramClient
from deepgram.core.api_error import ApiError

from tests.e2e.calls import call, until
from tests.e2e.foreign import deepgram_environment
from tests.e2e.test_deepgram_clients import SPOKEN, finals, said
from tests.support.audio import CLIP, pcm16, plain, read
from tests.support.servers import Gateway

pytestmark = pytest.mark.thorough

KEYS = {"deepgram": "short-key", "openai": "a-key-that-is-long-enough", "single": "one-at-a-time"}


@pytest.fixture(scope="module")
def giving(server):
    with Gateway(f"--triton={server.grpc}", f"--api-key={','.join(KEYS.values())}") as running:
        yield running


@pytest.fixture(scope="module")
def taking(server, tmp_path_factory):
    file = tmp_path_factory.mktemp("keys") / "keys"
    file.write_text("\n".join(f"{name} {key}" for name, key in KEYS.items()) + " 1")
    with Gateway(f"--triton={server.grpc}", f"--api-keys-file={file}", "--workers=2") as running:
        running.file = file
        yield running


async def granted(gateway, key):
    client = AsyncDeepgramClient(api_key=key, environment=deepgram_environment(gateway))
    grant = await client.auth.v1.tokens.grant(ttl_seconds=600)
    assert grant.expires_in == 600
    return grant.access_token


def check_logs(token, *gateways):
    logs = "".join(each.log for each in gateways)
    assert "token made" in logs and not any(part in logs for part in token.split("."))


async def test_deepgrams(giving, taking):
    token = await granted(giving, KEYS["deepgram"])
    client = AsyncDeepgramClient(access_token=token, environment=deepgram_environment(taking))
    async with client.listen.v1.connect(model="nova-3", endpointing=1500) as socket:
        await socket.send_media(CLIP.read_bytes())
        await socket.send_close_stream()
        assert said(finals([each async for each in socket])) == SPOKEN
    with pytest.raises(ApiError) as refused:
        await client.auth.v1.tokens.grant()
    assert refused.value.status_code == 403
    check_logs(token, giving, taking)


async def test_openais(giving, taking):
    audio = {"format": {"type": "audio/pcm", "rate": 16_000}, "turn_detection": None}
    owner = openai.AsyncOpenAI(base_url=f"{giving.url}/v1", api_key=KEYS["openai"])
    secret = await owner.realtime.client_secrets.create(
        expires_after={"anchor": "created_at", "seconds": 600},
        session={"type": "transcription", "audio": {"input": audio}},
    )
    assert secret.value.startswith("ek_") and secret.session.type == "transcription"
    urls = {"base_url": f"{taking.url}/v1", "websocket_base_url": f"{taking.ws_url}/v1"}
    holder = openai.AsyncOpenAI(**urls, api_key=secret.value)
    async with holder.realtime.connect(model="gpt-4o-transcribe") as session:
        await session.input_audio_buffer.append(audio=base64.b64encode(pcm16(read())).decode())
        await session.input_audio_buffer.commit()
        done = await anext(each async for each in session if each.type.endswith(".completed"))
    assert plain(done.transcript) == SPOKEN
    with pytest.raises(openai.PermissionDeniedError):
        await holder.realtime.client_secrets.create()
    check_logs(secret.value, giving, taking)


async def test_a_token_counts_against_its_key_and_ends_with_it_on_every_worker(giving, taking):
    def statuses():
        url = f"{taking.url}/v1/models?api_key={token}"
        return {httpx.get(url, trust_env=False, verify=False).status_code for _ in range(20)}

    token = await granted(giving, KEYS["single"])
    assert statuses() == {200}
    async with (
        call(taking, {"subprotocols": ["bearer", token]}) as first,
        call(taking, {"subprotocols": ["bearer", KEYS["single"]]}) as second,
    ):
        assert (first.events[0]["type"], second.events[0]["code"]) == ("ready", "overloaded")
    taking.file.write_text(taking.file.read_text().rpartition("\n")[0])
    taking.process.send_signal(signal.SIGHUP)
    await until(lambda: taking.log.count("keys reloaded") == 2)
    assert statuses() == {401}
    check_logs(token, giving, taking)
