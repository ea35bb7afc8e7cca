"""The connection loop, with a toy dialect and no socket."""

import asyncio
from itertools import count

import pytest

from tests.support.fake_node import FakeNode, service_of, spoken, start
from tests.support.virtual_time import in_virtual_time
from tritone_common.audio import AudioFormat
from tritone_common.process.tasks import first_of
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Done, Final
from tritone_common.protocol.options import Options
from tritone_common.session.interface import now
from tritone_gateway.dialects.interface import (
    Authenticate,
    Close,
    Configure,
    Dialect,
    End,
    MessageDialect,
    TrackAudio,
)
from tritone_gateway.listeners import connection
from tritone_gateway.listeners.connection import Connection
from tritone_gateway.listeners.pacing import CpuBudget


class Toy(Dialect):
    """It speaks first. A text frame is a language, or else "bye"."""

    name = "toy"

    def greet(self):
        return ["hello", start()]

    def decode(self, frame):
        if isinstance(frame, bytes):
            return [frame]
        return [End() if frame == "bye" else Configure(Options(language=frame))]

    def encode(self, event):
        if isinstance(event, Final):
            yield f"{event.segment} {event.text} {event.start}"
        if isinstance(event, Done):
            yield Close()


class Puppet(MessageDialect):
    """Its messages are commands already, and its replies are tuples."""

    name = "puppet"

    def decode(self, frame):
        return [frame]

    def encode(self, event):
        if isinstance(event, Final) and event.text:
            yield event.channel, event.text, event.start
        if isinstance(event, TritoneError):
            yield (event.code,)
        if isinstance(event, Done):
            yield Close()


class Script:
    def __init__(self, *frames):
        self.frames, self.sent = list(frames), []

    async def receive(self, may_wait=False):
        self.might_wait = may_wait
        return self.frames.pop(0) if self.frames else await asyncio.Future()

    async def send(self, reply):
        self.sent.append(reply)


@in_virtual_time
async def test_a_dialect_may_speak_first_and_change_the_options_between_segments():
    caller = Script(spoken(1).tobytes(), "de", spoken(2).tobytes(), "bye")
    async with service_of(node := FakeNode()) as service:
        node.requests.clear()
        await Connection(caller, Toy(), service).run()
    assert caller.sent == ["hello", "0 w1 0.0", "1 w2 0.5", Close()]
    starts = [each for _, _, each in node.requests if "sequence_start" in each]
    assert [each.get("language") for each in starts] == [None, "de"]


@in_virtual_time
async def test_a_dialects_own_fault_is_logged_and_not_taken_for_a_closed_socket(caplog):
    class Faulty(Toy):
        def encode(self, event):
            raise NotImplementedError("a dialect's fault")
            yield

    caller = Script()
    async with service_of(node := FakeNode()) as service:
        await Connection(caller, Faulty(), service).run()
    assert caller.sent[-1] == Close(1011, "the gateway failed")
    assert "a dialect's fault" in caplog.text
    assert not node.sequences


@pytest.mark.parametrize(
    ("busy_from", "idle_ms", "expected"),
    [(2, 0, False), (1, 0, True), (1, 320, True), (1, 300, False)],
)
@in_virtual_time
async def test_audio_may_wait_only_on_a_busy_worker_and_if_it_cannot_seem_idle(
    monkeypatch, busy_from, idle_ms, expected
):
    monkeypatch.setattr(connection, "BATCH_FROM_STREAMS", busy_from)
    caller, dialect = Script(), Toy()
    dialect.greet = lambda: [start(idle_ms=idle_ms)]
    async with service_of(FakeNode()) as service:
        await first_of(Connection(caller, dialect, service).run(), asyncio.sleep(1))
    assert caller.might_wait is expected


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ([Authenticate("one")], (0, "w1", 0)),
        ([Authenticate("full")], ("overloaded",)),
        ([Authenticate("wrong"), Authenticate("one")], ("unauthenticated",)),
        ([Authenticate(None)], ("unauthenticated",)),
        ([], ("unauthenticated",)),
    ],
)
@in_virtual_time
async def test_a_key_that_follows_the_handshake_is_checked_and_counted(tmp_path, first, expected):
    (keys := tmp_path / "keys").write_text("tenant one 1\nother full 0")
    caller = Script(*first, start(), spoken(1).tobytes(), End())
    async with service_of(FakeNode(), api_keys_file=keys) as service:
        await Connection(caller, Puppet(), service, awaits_key=True).run()
        assert service.counter.total("key tenant") == 0
    assert caller.sent[:-1] == [expected]


@in_virtual_time
async def test_a_caller_that_never_gives_its_key_is_not_kept():
    async with service_of(FakeNode(), api_keys=("one",)) as service:
        await Connection(caller := Script(), Puppet(), service, awaits_key=True).run()
    assert caller.sent[0] == ("unauthenticated",)


@pytest.mark.parametrize("last", [End(), TrackAudio(2, b"")])
@in_virtual_time
async def test_tracks_become_channels_and_their_last_audio_is_heard(last):
    tracks = [TrackAudio(n, spoken(n + 1).tobytes(), 2.0 * n) for n in range(2)]
    caller = Script(start(AudioFormat("f32le", channels=2, split_channels=True)), *tracks, last)
    async with service_of(FakeNode()) as service:
        await Connection(caller, Puppet(), service).run()
    assert caller.sent[:2] == [(0, "w1", 0), (1, "w2", 2)]


@in_virtual_time
async def test_costly_frames_get_a_quarter_of_the_loop_and_cheap_ones_never_wait():
    for cost, least, most in [(0.0001, 0, 0.01), (0.02, 7.5, 8)]:
        ticks, began = count(step=cost), now()
        budget = CpuBudget(ticks.__next__)
        for _ in range(100):
            list(budget.charge([]))
            await budget.repay()
        assert least <= now() - began <= most
