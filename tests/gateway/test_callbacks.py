"""The guard of addresses as a function, outboxes in virtual time, and POSTs to loopback."""

import asyncio
import base64
import json
import random
from itertools import pairwise

import pytest
from aiohttp import web
from prometheus_client import REGISTRY

from tests.support.telephony import SECRET, Receiver
from tests.support.virtual_time import in_virtual_time
from tritone_common.protocol.errors import TritoneError
from tritone_common.session.interface import now
from tritone_gateway.callbacks import outbox, sender
from tritone_gateway.callbacks.outbox import LINGER_S, PATIENCE_S, Outbox
from tritone_gateway.callbacks.sender import Sender
from tritone_gateway.callbacks.urls import AllowedUrls, parse_url
from tritone_gateway.settings import Settings, StartError

ALLOWED = AllowedUrls(["https://crm.test/hooks", "http://a.test:81/", "http://[::1]/b/c/"])


@pytest.mark.parametrize(
    "url",
    [
        "https://crm.test/hooks",
        "https://crm.test/hooks/",
        "https://crm.test/hooks/a/b..c?next=../x#y",
        "HTTPS://CRM.test:443/%68ooks/a%2Fb",
        "https://user:pass%40word@crm.test/hooks",
        "http://a.test:81",
        "http://a.test:81/any",
        "http://[0:0::1]:80/b/c",
    ],
)
def test_a_prefix_allows_what_is_at_or_below_it(url):
    assert ALLOWED.check("callback", url).host in ("crm.test", "a.test", "::1")


REFUSED = r"""http://crm.test/hooks http://crm.test:443/hooks https://crm.test:444/hooks http://a.test/
    http://a.test:810/ http://a.test:0/ http://a.test:99999/ https://crm.test.other.test/hooks
    https://x.crm.test/hooks https://crm.test@other.test/hooks http://a.test:81@other.test/
    https://other.test\@crm.test/hooks https://other.test#@crm.test/hooks https://crm.test/
    https://other.test/?https://crm.test/hooks https://crm.test/hooks2 https://crm.test/Hooks
    https://crm.test//hooks https://crm.test/hooks%2Fa https://crm.test?/hooks http://[::1]/b
    https://crm.test/hooks/.. https://crm.test/hooks/../a https://crm.test/a/../hooks
    https://crm.test/hooks/%2e%2E/a https://crm.test/hooks/..%2fa https://crm.test/hooks/..%5ca
    https://crm.test/hooks/%252e%252e%252fa https://crm.test/hooks/..;/a
    https://crm.test/hooks/..%20/a wss://crm.test/hooks file:///hooks //crm.test/hooks
    crm.test/hooks https:///hooks https://[ https://xn--/hooks https://a..test/hooks""".split()  # noqa: SIM905
REFUSED += ["", "https://crm.test/hooks/.\t./a", "https://crm.test/hooks/\r\nA: b"]
REFUSED += ["https://crm.test/hooks/\ud800", "https://crm.test/hooks/" + "a" * 2_048]


@pytest.mark.parametrize("url", REFUSED, ids=lambda url: ascii(url)[:50])
def test_and_nothing_else(url):
    with pytest.raises(TritoneError, match=r"^invalid_argument: callback ") as refusal:
        ALLOWED.check("callback", url)
    assert ".test" not in refusal.value.message


def test_whatever_is_allowed_is_called_within_its_prefix():
    pieces = ["/", "/", ".", "..", "%2e", "%2F", "%25", "2e", "@", ":", "?", "#", "hooks", "b.test"]
    chance, allowed = random.Random(0), 0
    for _ in range(3_000):
        start = chance.choice(["https://", "https://crm.test", "https://crm.test/hooks"])
        try:
            url = ALLOWED.check("", start + "".join(chance.choices(pieces, k=chance.randint(1, 6))))
        except TritoneError:
            continue
        allowed += 1
        assert (url.raw_host, url.port, url.raw_path.split("/")[1]) == ("crm.test", 443, "hooks")
        assert ".." not in url.path.split("/")
    assert allowed > 100


@pytest.mark.parametrize(
    ("flag", "settings"),
    [
        ("--allow-url", {"allowed_urls": ("crm.test",)}),
        ("--allow-url", {"allowed_urls": ("https://crm.test/?tenant=a",)}),
        ("--callback", {"callback": "ws://crm.test"}),
        ("--webhook-secret", {"webhook_secrets": ("whsec_c2hvcnQ=",)}),
        ("--webhook-secret", {"webhook_secrets": ("a" * 33,)}),
    ],
)
def test_a_bad_flag_stops_the_start(flag, settings):
    with pytest.raises(StartError, match=f"^{flag} must"):
        Sender(Settings(**settings))


class Far:
    """A receiver that is a function. `answer` takes the event's number."""

    def __init__(self, answer=lambda number: 200, seconds=0.01):
        self.answer, self.seconds, self.tries, self.events = answer, seconds, [], []
        self._lost_before = lost()

    async def __call__(self, id, body):
        await asyncio.sleep(self.seconds)
        self.tries.append((now(), id, body))
        if (answer := self.answer((event := json.loads(body))["n"])) == 200:
            self.events.append(event)
        return answer

    async def gets(self, count, every=0, is_partial=lambda number: False):
        """The numbers that arrive. Every other event must have been counted as lost."""
        running = asyncio.create_task((box := Outbox(self, "call")).run())
        for number in range(count):
            box.put({"n": number}, is_partial(number))
            await asyncio.sleep(every)
        box.close()
        await running
        whole = [each for each in self.events if not is_partial(each["n"])]
        assert len(whole) + lost() - self._lost_before == count - sum(map(is_partial, range(count)))
        assert box.size == 0
        return [each["n"] for each in self.events]


def lost():
    return REGISTRY.get_sample_value("tritone_callback_events_total", {"outcome": "lost"}) or 0


@pytest.mark.parametrize("failure", ["ClientConnectorError", 500, 404, 429, 302])
@in_virtual_time
async def test_a_receiver_that_is_down_for_30_seconds_gets_everything_once_and_in_order(failure):
    far = Far(lambda _: failure if 5 < now() < 35 else 200)
    assert await far.gets(20, every=1) == list(range(20))
    assert far.events[-1] == {"n": 19, "tag": "call"}
    assert 35 < now() < 41
    assert len({id for _, id, _ in far.tries}) == len({each[1:] for each in far.tries}) == 20
    assert 25 < len(far.tries) < 40
    assert max(b[0] - a[0] for a, b in pairwise(far.tries)) < 5.1


@in_virtual_time
async def test_an_event_that_is_never_taken_is_given_up_and_the_receiver_is_told(caplog):
    far = Far(lambda number: 500 if number == 1 else 200)
    assert await far.gets(4) == [0, 2, 3]
    assert [each.get("lost") for each in far.events] == [None, 1, 1]
    assert now() == pytest.approx(PATIENCE_S, abs=6)
    assert "callback loses events" in caplog.text


@in_virtual_time
async def test_a_full_queue_loses_its_oldest_and_keeps_the_last(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_QUEUED_BYTES", 250)
    far = Far(lambda _: 503 if now() < 30 else 200)
    assert await far.gets(100) == [0, *range(91, 100)]
    assert far.events[-1]["lost"] == 90


@in_virtual_time
async def test_a_slow_receiver_gets_fewer_partials_and_every_final():
    numbers = await Far(seconds=1).gets(200, 0.1, lambda number: number % 20 != 19)
    assert numbers == sorted(numbers) and set(range(19, 200, 20)) < set(numbers)
    assert len(numbers) < 40


@in_virtual_time
async def test_410_stops_it():
    far = Far(lambda number: 410 if number else 200)
    assert (await far.gets(5, every=1), len(far.tries)) == ([0], 2)


@in_virtual_time
async def test_an_outbox_does_not_outlive_its_stream_for_ever(monkeypatch):
    monkeypatch.setattr(outbox, "LINGER_S", linger := LINGER_S / 2)
    assert await Far(lambda _: "TimeoutError", seconds=15).gets(1_000) == []
    assert now() == pytest.approx(linger, abs=16)


@in_virtual_time
async def test_a_dead_receiver_refuses_only_its_key_and_a_drain_counts_its_loss(
    monkeypatch,
):
    monkeypatch.setattr(sender, "MAX_KEY_BYTES", 100_000)
    callbacks, before = Sender(Settings(callback="http://a.test")), lost()
    callbacks.post = lambda *_: asyncio.sleep(1, 503)
    callbacks.open(None, "call", "one").put({"text": "a" * 100_000})
    with pytest.raises(TritoneError, match=r"^overloaded"):
        callbacks.open(None, "call", "one")
    callbacks.open(None, "call", "other")
    await callbacks.drain(now() + 30)
    assert (now(), lost() - before) == (pytest.approx(30, abs=0.1), 1)


async def test_a_post_is_signed_by_each_secret_and_follows_no_redirect_and_keeps_no_cookie():
    newer = "whsec_" + base64.b64encode(bytes(32)).decode()
    callbacks = Sender(Settings(webhook_secrets=(newer, SECRET)))
    async with Receiver() as receiver:
        moved = {"Location": f"{receiver.url}/moved", "Set-Cookie": "a=b"}
        receiver.answer = lambda _: asyncio.sleep(0, web.Response(status=307, headers=moved))
        url = parse_url(receiver.url.replace("127.0.0.1", "user:secret@localhost") + "?a=b")
        assert [await callbacks.post(url, id, b"{}") for id in "12"] == [307, 307]
    assert (await callbacks.post(url, "3", b"{}")).endswith("Error")
    await callbacks.drain(0)
    assert [each.path_qs for each in receiver.requests] == ["/hooks?a=b"] * 2
    headers = receiver.requests[1].headers
    assert len(headers["webhook-signature"].split()) == 2 and "cookie" not in headers
    assert headers["authorization"] == "Basic " + base64.b64encode(b"user:secret").decode()


async def test_a_2xx_counts_even_if_its_body_never_comes(monkeypatch):
    async def promise_a_body(request):
        await (response := web.StreamResponse(headers={"Content-Length": "9"})).prepare(request)
        await done.wait()
        return response

    monkeypatch.setattr(sender, "_ANSWER_S", 1)
    callbacks, done = Sender(Settings(webhook_secrets=(SECRET,))), asyncio.Event()
    async with Receiver() as receiver:
        receiver.answer = promise_a_body
        assert await callbacks.post(parse_url(receiver.url), "1", b"{}") == 200
        done.set()
    await callbacks.drain(0)
