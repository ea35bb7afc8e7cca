import json
import time

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from tests.gateway.test_access import client_of, verdict
from tests.gateway.test_dialect_fuzz import SETTINGS, TEXTS, VALUES, fuzz
from tests.support.fake_node import FakeNode, service_of
from tritone_common.protocol.errors import TritoneError
from tritone_gateway.admission import tokens
from tritone_gateway.admission.access import check_keys
from tritone_gateway.admission.keys import Keys
from tritone_gateway.dialects.interface import Fields, Handshake
from tritone_gateway.dialects.openai.realtime import Realtime
from tritone_gateway.dialects.openai.session import Settings as Session
from tritone_gateway.listeners.app import build_app
from tritone_gateway.settings import Settings

KEY, OTHER = "a-key-that-is-long-enough", "another-key-that-is-long"
GRANT, SECRETS = "/v1/auth/grant", "/v1/realtime/client_secrets"


def keys_of(*keys):
    return Keys(Settings(api_keys=keys))


def token_of(key, seconds=600):
    return keys_of(key).tokens.make(key, int(time.time()) + seconds, {})


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
async def http():
    async with service_of(FakeNode(), api_keys=(KEY,)) as service, client_of(service) as client:
        client.headers.update(bearer(KEY))
        client.service = service
        yield client


@pytest.mark.parametrize("key", [KEY, "short"])
def test_a_token_is_its_keys_on_any_gateway_and_ends_with_it(key, tmp_path):
    (file := tmp_path / "keys").write_text(f"first {OTHER}\ntenant {key}")
    keys, token = Keys(Settings(api_keys_file=file)), token_of(key)
    assert check_keys([token], keys) == check_keys(["wrong", f"ek_{token}"], keys) == "tenant"
    file.write_text(f"tenant {OTHER}")
    keys.reload()
    with pytest.raises(TritoneError, match="not valid"):
        check_keys([token], keys)


def test_it_may_be_given_wherever_a_key_may():
    settings, token = Settings(api_keys=(KEY,)), token_of(KEY)
    ways = [
        {"authorization": f"bearer {token}"},
        {"query": f"api_key={token}"},
        {"subprotocols": ["bearer", token]},
        {"subprotocols": ["realtime", f"openai-insecure-api-key.ek_{token}"]},
    ]
    assert [verdict(settings, **way) for way in ways] == ["allowed"] * 4


def test_it_expires():
    with pytest.raises(TritoneError, match="unauthenticated: the token has expired"):
        check_keys([token_of(KEY, seconds=0)], keys_of(KEY))


def test_it_cannot_be_changed():
    head, body, signature = (token := token_of(KEY)).split(".")
    named = {"kid": jwt.get_unverified_header(token)["kid"]}
    later = {"exp": int(time.time()) + 9_999}
    changed = [
        f"{head}.{token_of(KEY, 9_999).split('.')[1]}.{signature}",
        f"{head}.{body}.",
        jwt.encode(later, None, "none", named),
        jwt.encode(later, named["kid"] * 2, "HS256", named),
        token_of(OTHER),
    ]
    assert [keys_of(KEY).tokens.name_of([each]) for each in changed] == [None] * len(changed)


def test_nothing_in_a_token_tests_a_short_key_but_through_scrypt(monkeypatch):
    def scrypt(secret, **cost):
        assert cost["n"] * cost["r"] * 128 == 16 << 20  # bytes, as the docs say
        return bytes(32)

    monkeypatch.setattr(tokens.hashlib, "scrypt", scrypt)
    monkeypatch.setattr(tokens.secrets, "token_urlsafe", lambda size: "same")
    one, two = (keys_of(key).tokens.make(key, 1, {}) for key in ("a" * 19, "b"))
    assert one == two


def test_only_so_many_short_keys_are_stretched(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_SHORT_KEYS", 1)
    made = keys_of("one", "two", KEY).tokens
    assert made.make("one", 1, {}) and made.make(KEY, 1, {})
    with pytest.raises(TritoneError, match="use a longer key"):
        made.make("two", 1, {})


@fuzz
@given(st.dictionaries(st.sampled_from(["kid", "alg", "crit", "b64"]), VALUES), TEXTS)
def test_rubbish_is_no_token(header, rest):
    head = jwt.utils.base64url_encode(json.dumps({"typ": "JWT"} | header).encode()).decode()
    for offered in f"{head}.e30.{rest}", f"{head}.{rest}.", f"ek_{head}{rest}":
        assert keys_of(KEY).tokens.name_of([offered]) is None
        assert Realtime(Handshake(Fields([("api_key", f"ek_{offered}")])))


@pytest.mark.parametrize(
    ("body", "seconds"), [("", 30), ('{"ttl_seconds": null}', 30), ('{"ttl_seconds": 60.0}', 60)]
)
async def test_a_grant(http, body, seconds, caplog):
    caplog.set_level("INFO", "tritone_gateway")
    before, reply = time.time(), await http.post(GRANT, content=body)
    token = reply.json()["access_token"]
    assert (reply.json()["expires_in"], reply.headers["Cache-Control"]) == (seconds, "no-store")
    expires_at = jwt.decode(token, options={"verify_signature": False})["exp"]
    assert before <= expires_at - seconds <= time.time() + 1
    assert [each.fields for each in caplog.records if each.msg == "token made"] == [
        {"key": "default", "seconds": seconds}
    ]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        (GRANT, '{"ttl_seconds": 0}', 400),
        (GRANT, '{"ttl_seconds": 3601}', 400),
        (GRANT, "ttl_seconds=5", 400),
        (GRANT, " " * 70_000, 413),
        (SECRETS, '{"expires_after": {"seconds": 7201}}', 400),
        (SECRETS, '{"session": {"type": "realtime"}}', 400),
        (SECRETS, '{"session": {"redact": "cards"}}', 400),
        (SECRETS, b'{"session": {"a": "\xff"}}', 400),
        (SECRETS, '{"session": {"a": ' + "[" * 60_000, 400),
        (
            SECRETS,
            json.dumps({"session": {"input_audio_transcription": {"prompt": "é" * 999}}}),
            413,
        ),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_mistakes(http, path, body, status):
    reply = await http.post(path, content=body)
    assert reply.status_code == status and ("err_msg" if path == GRANT else "error") in reply.json()


async def test_the_routes_that_a_token_opens(http):
    """A token is in a stranger's browser. It must not make tokens, or read others' data."""
    token, opened = token_of(KEY), set()
    for route in build_app(http.service, REGISTRY).routes:
        method = min(route.methods)
        without, with_token = [
            (await http.request(method, route.path, headers=bearer(key))).status_code
            for key in ("wrong", token)
        ]
        if without == 401 and with_token != 403:
            opened.add(route.path)
    assert opened == {
        *("/v1/audio/transcriptions", "/v1/audio/translations", "/v1/listen", "/v1/models"),
        *("/page/offer", "/page/subtitles", "/page/masked-audio"),
    }
    assert (await http.post(GRANT, headers=bearer(token))).status_code == 403
    assert (await http.post(SECRETS, headers=bearer("wrong"))).status_code == 401


async def test_a_gateway_without_keys_gives_tokens_that_open_no_other():
    async with service_of(FakeNode()) as service, client_of(service) as http:
        token = (await http.post(GRANT)).json()["access_token"]
        assert (await http.get("/v1/models", headers=bearer(token))).is_success
    assert keys_of(KEY, "").tokens.name_of([token]) is None


async def test_a_client_secret_brings_its_session(http):
    audio = {"format": {"type": "audio/pcmu"}, "transcription": {"language": "en"}}
    session = {"audio": {"input": audio | {"turn_detection": None}}, "redact": ["pci"]}
    secret = (await http.post(SECRETS, json={"session": session})).json()
    caller = Handshake(subprotocols=["realtime", f"openai-insecure-api-key.{secret['value']}"])
    (created,) = (dialect := Realtime(caller)).greet()
    assert json.loads(created)["session"]["audio"] == secret["session"]["audio"]
    start, _ = dialect.decode('{"type": "input_audio_buffer.append", "audio": ""}')
    options = start.options
    assert (start.audio.encoding, options.language, options.redact) == ("mulaw", "en", ("pci",))
    assert not options.speech_events


@fuzz
@given(SETTINGS)
def test_settings_come_out_of_a_token_as_they_went_in(asked):
    try:
        settings = Session([]).updated({"audio": {"input": asked}})
    except TritoneError:
        return
    assert Session([]).updated(json.loads(json.dumps(settings.as_asked()))) == settings
