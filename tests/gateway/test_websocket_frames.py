"""A WebSocket's frames, on a transport that is a plain object and in virtual time."""

import asyncio
import random
from unittest.mock import Mock

import pytest
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from tests.support.virtual_time import in_virtual_time
from tritone_common.session.interface import now
from tritone_gateway.listeners.pacing import BATCH_SECONDS, Batch
from tritone_gateway.listeners.peer import Peer
from tritone_gateway.listeners.websocket_frames import MAX_FRAGMENTS, WebSocketFrames


class Caller:
    def __init__(self):
        self._client = ClientProtocol(parse_uri("ws://localhost/"))
        self.transport = Mock(write=self._client.receive_data, **{"is_closing.return_value": False})
        self._peer = Peer(40, lambda _: None)
        self.frames = self._peer.protocol = WebSocketFrames(
            self._peer, 40, Batch(), lambda frames, request: frames.accept(request, None)
        )
        self._peer.connection_made(self.transport)
        self._client.send_request(self._client.connect())
        self.write(*self._client.data_to_send())

    def write(self, data):
        self._peer.data_received(data)

    @property
    def close_code(self):
        return self._client.close_rcvd and self._client.close_rcvd.code


def wire(opcode, data=b"", fin=True):
    return Frame(opcode, data, fin).serialize(mask=True)


def in_fragments(opcode, pieces, between=b""):
    opcodes = [opcode] + [Opcode.CONT] * (len(pieces) - 1)
    return between.join(
        wire(opcodes[n], each, n == len(pieces) - 1) for n, each in enumerate(pieces)
    )


@pytest.mark.parametrize("seed", range(20))
@in_virtual_time
async def test_any_fragments_and_reads_give_the_same_messages(seed):
    chance, caller, data = random.Random(seed), Caller(), b""
    sizes = chance.choices([0, 1, 640, 5_000, 70_000], k=12)
    sent = [chance.choice([chance.randbytes(size), "好" * size]) for size in sizes]
    for message in sent:
        kind, body = (
            (Opcode.TEXT, message.encode())
            if isinstance(message, str)
            else (Opcode.BINARY, message)
        )
        cut = chance.randint(0, len(body))
        data += in_fragments(
            kind, chance.choice([[body], [body[:cut], body[cut:]]]), wire(Opcode.PING)
        )
    while data:
        caller.write(data[: (size := chance.choice([1, 7, 700, 90_000]))])
        data = data[size:]
    assert [await caller.frames.receive() for _ in sent] == sent


@pytest.mark.parametrize(("count", "code"), [(MAX_FRAGMENTS, None), (MAX_FRAGMENTS + 1, 1009)])
@in_virtual_time
async def test_a_message_has_a_limit_of_fragments(count, code):
    (caller := Caller()).write(in_fragments(Opcode.BINARY, [bytes(126)] * count))
    assert caller.close_code == code


@pytest.mark.parametrize("opcode", [Opcode.PING, Opcode.PONG, Opcode.CONT])
@in_virtual_time
async def test_empty_frames_have_a_rate(opcode):
    caller, empty = Caller(), wire(opcode, fin=opcode is not Opcode.CONT)
    caller.write(wire(Opcode.BINARY, bytes(200), fin=False) + empty * 5_000)
    await asyncio.sleep(1)
    caller.write(empty * 999)
    assert caller.close_code is None
    caller.write(empty * 3)
    assert caller.close_code == 1008


@pytest.mark.parametrize("extra", [0, 1])
@in_virtual_time
async def test_a_flood_of_frames_of_any_kind_leaves_the_loop_to_others(extra):
    (caller := Caller()).write((wire(Opcode.BINARY, b"0") + wire(Opcode.PONG) * extra) * 2_000)
    caller.transport.pause_reading.assert_called()
    for _ in range(2_000):
        await caller.frames.receive()
    assert now() == pytest.approx(0.2 * (1 + extra), abs=0.03)


@in_virtual_time
async def test_text_that_is_not_utf8_closes():
    (caller := Caller()).write(wire(Opcode.TEXT, b"\xff"))
    assert caller.close_code == 1007


@pytest.mark.parametrize(
    ("may_wait", "after", "seconds"),
    [
        (False, b"", 0),
        (True, b"", BATCH_SECONDS),
        (True, wire(Opcode.TEXT, b"end"), 0),
        (True, wire(Opcode.BINARY), 0),
        (True, wire(Opcode.BINARY, bytes(20_000)), 0),
    ],
    ids=["not busy", "alone", "text", "empty", "much"],
)
@in_virtual_time
async def test_only_a_little_audio_waits_and_the_socket_is_read_meanwhile(may_wait, after, seconds):
    caller = Caller()
    receiving = asyncio.create_task(caller.frames.receive(may_wait))
    await asyncio.sleep(0)
    caller.write(wire(Opcode.BINARY, bytes(640)) + after)
    assert (await receiving, now()) == (bytes(640), pytest.approx(seconds, abs=0.001))
    caller.transport.pause_reading.assert_not_called()
