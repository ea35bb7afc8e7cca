"""Callers who ask for as much as the limits allow, again and again until they are cancelled."""

import asyncio
import itertools
import random
import string
from contextlib import suppress

import httpx
from websockets.exceptions import WebSocketException

from perf.support.callers import call, transcribe
from perf.support.processes import Server
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.hotwords import MAX_HOTWORD_CHARACTERS, MAX_HOTWORDS


def longest_list(seed: int) -> list[str]:
    chance, letters = random.Random(seed), string.ascii_lowercase + "    "
    return ["".join(chance.choices(letters, k=MAX_HOTWORD_CHARACTERS)) for _ in range(MAX_HOTWORDS)]


async def reconnect_with(server: Server, hotwords: list[str], pause: float = 0.0) -> None:
    """No two of its lists are equal, so the node can reuse none."""
    for number in itertools.count():
        with suppress(TritoneError, WebSocketException):
            async with call(server, hotwords=[*hotwords[1:], f"round {number}"]):
                await asyncio.sleep(0.2)
        await asyncio.sleep(pause)


async def speak_with(server: Server, audio: bytes, **options: object) -> None:
    while True:
        await transcribe(server, audio, 0.1, live=True, **options)


async def upload(server: Server, file: bytes, **query: str) -> str:
    """The transcript. A refusal that says to come back is obeyed."""
    address = f"{server.said['url']}/v1/listen"
    async with httpx.AsyncClient(trust_env=False, timeout=900, verify=False) as http:
        while (answer := await http.post(address, content=file, params=query)).status_code == 503:
            await asyncio.sleep(1)
    [channel] = answer.raise_for_status().json()["results"]["channels"]
    return str(channel["alternatives"][0]["transcript"])
