from urllib.parse import parse_qsl

import httpx
import pytest
from prometheus_client import REGISTRY

from tests.support.fake_node import FakeNode, at_its_pace, events_of, service_of, spoken, start
from tests.support.virtual_time import in_virtual_time
from tritone_common.protocol.errors import TritoneError
from tritone_gateway import logs
from tritone_gateway.admission.access import check_access, check_host
from tritone_gateway.admission.keys import Keys
from tritone_gateway.dialects.interface import Fields, Handshake
from tritone_gateway.listeners.app import build_app
from tritone_gateway.server import Gateway
from tritone_gateway.settings import Settings, StartError


def verdict(settings, query="", subprotocols=(), **headers):
    try:
        check_host(headers.get("host", ""), settings)
        check_access(
            Handshake(Fields(parse_qsl(query)), headers, subprotocols), settings, Keys(settings)
        )
    except TritoneError as error:
        return error.code
    return "allowed"


@pytest.mark.parametrize(
    ("caller", "expected"),
    [
        ({"authorization": "Bearer old"}, "allowed"),
        ({"authorization": "token new"}, "allowed"),
        ({"query": "api_key=new"}, "allowed"),
        ({"subprotocols": ["binary", "token", "new"]}, "allowed"),
        ({}, "unauthenticated"),
        ({"authorization": "Bearer "}, "unauthenticated"),
        ({"authorization": "Bearer ne"}, "unauthenticated"),
        ({"authorization": "Bearer nëw"}, "unauthenticated"),
        ({"subprotocols": ["new", "bearer"]}, "unauthenticated"),
        ({"subprotocols": [f"openai-insecure-api-key.{k}" for k in [*"abc", "new"]]}, "allowed"),
        (
            {"subprotocols": [f"openai-insecure-api-key.{k}" for k in [*"abcd", "new"]]},
            "unauthenticated",
        ),
    ],
)
def test_keys(caller, expected):
    assert verdict(Settings(api_keys=("old", "new")), **caller) == expected


@pytest.mark.parametrize(
    ("settings", "origin", "host", "expected"),
    [
        (Settings(), "http://localhost:6006", "localhost:6006", "allowed"),
        (Settings(), "http://[::1]:6006", "[::1]:6006", "allowed"),
        (Settings(), "http://localhost:3000", "localhost:6006", "forbidden"),
        (Settings(), "null", "", "forbidden"),
        (Settings(), "http://[", "localhost", "forbidden"),
        (Settings(), "http://rebound.example:6006", "rebound.example:6006", "forbidden"),
        (Settings(host="0.0.0.0"), "https://asr.example", "asr.example", "allowed"),
        (Settings(allowed_origins=("https://a.example",)), "https://a.example", "[::1]", "allowed"),
        (
            Settings(allowed_origins=("https://a.example",)),
            "https://b.example",
            "[::1]",
            "forbidden",
        ),
        (Settings(allowed_origins=("*",)), "null", "x", "allowed"),
    ],
)
def test_origins(settings, origin, host, expected):
    assert verdict(settings, origin=origin, host=host) == expected


@pytest.mark.parametrize(
    ("settings", "host", "expected"),
    [
        *(
            (Settings(), host, "allowed")
            for host in ("LOCALHOST.:1", "a.localhost", "10.0.0.1", "")
        ),
        *(
            (Settings(), host, "forbidden")
            for host in ("rebound.example", "localhost.example", "[")
        ),
        (Settings(allow_anonymous=True), "rebound.example", "forbidden"),
        (Settings(allowed_origins=("https://asr.example",)), "asr.example:443", "allowed"),
        (Settings(allowed_origins=("null",)), "[", "forbidden"),
    ],
)
def test_hosts(settings, host, expected):
    assert verdict(settings, host=host) == expected


BEYOND = "127.1"  # it binds to loopback, as a test should, but is not recognised as that


@pytest.mark.parametrize(
    ("flag", "settings"),
    [
        ("--host", {"host": BEYOND}),
        ("--wyoming-host", {"wyoming_host": BEYOND, "wyoming_port": 0, "api_keys": ("key",)}),
        ("--audiosocket-host", {"audiosocket_host": BEYOND, "audiosocket_port": 0}),
    ],
)
def test_an_open_address_without_a_key_must_be_asked_for(flag, settings, monkeypatch, caplog):
    monkeypatch.setattr(logs, "configure", lambda level: None)
    with pytest.raises(StartError, match=f"^{flag} .*--allow-anonymous"):
        Gateway(Settings(port=0, **settings))
    Gateway(Settings(port=0, host=BEYOND, api_keys=("key",)))
    assert "anyone" not in caplog.text
    Gateway(Settings(port=0, allow_anonymous=True, **settings))
    assert "anyone" in caplog.text


def client_of(service, host="localhost"):
    transport = httpx.ASGITransport(build_app(service, REGISTRY))
    return httpx.AsyncClient(transport=transport, base_url=f"http://{host}")


async def test_every_route_checks_the_host():
    async with service_of(FakeNode()) as service, client_of(service, "rebound.example") as http:
        paths = [route.path for route in build_app(service, REGISTRY).routes]
        assert {"/metrics", "/healthz", "/", "/v1/models"} <= set(paths)
        for path in paths:
            assert (await http.get(path)).json()["code"] == "forbidden"


@in_virtual_time
async def test_only_the_operator_sees_the_nodes_and_other_tenants(tmp_path):
    (file := tmp_path / "keys").write_text("tenant-a one\ntenant-b two")

    async def seen_with(key):
        page = await http.get("/metrics", params={"api_key": key} if key else {})
        names = ("tenant-a", "tenant-b", "node0:1", 'tritone_node_slots{node="0"} 8')
        return page.is_success and [name for name in names if name in page.text]

    async with service_of(FakeNode(), api_keys_file=file, metrics_key="own") as service:
        for name in ("tenant-a", "tenant-b"):
            async for _ in service.transcribe(start(), "test", at_its_pace(spoken(1)), name):
                pass
        async with client_of(service) as http:
            assert await seen_with(None) == ['tritone_node_slots{node="0"} 8']
            assert await seen_with("one") == ["tenant-a", 'tritone_node_slots{node="0"} 8']
            assert await seen_with("own") == ["tenant-a", "tenant-b", "node0:1"]
            assert await seen_with("wrong") is False
            assert (await http.get("/v1/models?api_key=own")).status_code == 401


@pytest.mark.parametrize("second", [0, 0.3])
@pytest.mark.parametrize("final_model", [None, "large"])
@in_virtual_time
async def test_no_error_names_a_node(second, final_model):
    async with service_of(node := FakeNode(final_model), failover_timeout=1) as service:
        node.state = "up" if second else "frozen"
        during = {second: lambda: setattr(node, "state", "frozen")}
        with pytest.raises(TritoneError) as raised:
            await events_of(service, start(), at_its_pace(spoken(1, 0, 2), during))
    assert "node0" not in raised.value.message


@in_virtual_time
async def test_a_refusal_is_logged_without_what_the_caller_sent(caplog):
    caplog.set_level("INFO", "tritone_gateway")
    async with service_of(FakeNode()) as service:
        with pytest.raises(TritoneError, match="private"):
            await events_of(service, start(model='it\'s "private"'), at_its_pace(spoken(1)))
    assert caplog.records[-1].fields["reason"] == "model ... is not among those served: first"
