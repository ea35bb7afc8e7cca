from urllib.parse import parse_qsl

import pytest

from tritone_common.errors import TritoneError
from tritone_gateway import logs
from tritone_gateway.dialects.interface import Fields, Handshake
from tritone_gateway.server import Gateway
from tritone_gateway.session.access import check_access
from tritone_gateway.session.keys import Keys
from tritone_gateway.settings import Settings


def verdict(settings, query="", subprotocols=(), **headers):
    try:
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
        (Settings(allowed_origins=("https://a.example",)), "https://a.example", "x", "allowed"),
        (Settings(allowed_origins=("https://a.example",)), "https://b.example", "x", "forbidden"),
        (Settings(allowed_origins=("*",)), "null", "x", "allowed"),
    ],
)
def test_origins(settings, origin, host, expected):
    assert verdict(settings, origin=origin, host=host) == expected


@pytest.mark.parametrize(
    ("host", "keys", "warned"),
    # 127.1 binds to loopback, as a test should, but is not recognised as that.
    [("127.1", (), True), ("127.1", ("key",), False), ("localhost", (), False)],
)
def test_an_open_address_without_a_key_is_warned_of(host, keys, warned, monkeypatch, caplog):
    monkeypatch.setattr(logs, "configure", lambda level: None)
    Gateway(Settings(host=host, port=0, api_keys=keys))
    assert ("no --api-key" in caplog.text) == warned
