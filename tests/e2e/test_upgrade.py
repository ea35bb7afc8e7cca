"""The upgrade of docs/guides/upgrading.md: a second pool takes over, and no call is lost."""

import pytest
from websockets.exceptions import InvalidHandshake

from tests.e2e.calls import call, finals_of, is_ready, until, words
from tests.support.audio import CLIP_TEXT, RATE, plain, read
from tests.support.servers import Gateway, Node

pytestmark = pytest.mark.thorough

SPEECH = read()


async def is_refused(gateway):
    try:
        async with call(gateway) as caller:
            return caller.events[0].get("code") == "shutting_down"
    except (OSError, InvalidHandshake):
        return True


async def test_calls_end_on_the_old_pool_while_new_ones_go_to_the_new(server):
    with Node() as node, Gateway(f"--triton={node.grpc}", "--drain-seconds=600") as gateway:
        async with call(gateway, idle_ms=0) as caller:
            await caller.say(SPEECH[: 2 * RATE])
            await caller.next("partial")
            gateway.process.terminate()
            await until(lambda: not is_ready(gateway))
            assert await is_refused(gateway)
            assert words(await finals_of(server, SPEECH)) == plain(CLIP_TEXT)
            await caller.say(SPEECH[2 * RATE :])
            assert words(await caller.end()) == plain(CLIP_TEXT)
        assert gateway.process.wait(60) == 0
        node.process.terminate()
        assert node.process.wait(60) == 0
