"""Who may transcribe: API keys, the origins of web pages, and the names of this host."""

import ipaddress
from urllib.parse import urlsplit

from tritone_common.protocol.errors import TritoneError
from tritone_gateway.admission.keys import Keys
from tritone_gateway.dialects.interface import Handshake
from tritone_gateway.settings import Settings

# A browser cannot set a header on a WebSocket, so it offers one of these and then the key.
KEY_SCHEMES = ("bearer", "token")
_OPENAI_KEY = "openai-insecure-api-key."  # begins the subprotocol in which its SDK sends one
MAX_OFFERED_KEYS = 4


def check_host(host: str, settings: Settings) -> None:
    """Any site can point its own name at this machine, and its pages could then read any route."""
    if settings.asks_for_keys or not is_loopback(settings.host) or "*" in settings.allowed_origins:
        return
    name = _host_name(f"//{host}")
    is_own = not host or is_loopback(name) or _ip_address(name) is not None
    if not (is_own or (name and name in map(_host_name, settings.allowed_origins))):
        raise TritoneError(
            "forbidden",
            "with no key, this gateway answers only to localhost, an IP address "
            "or a name in --allow-origin",
        )


def check_access(
    caller: Handshake, settings: Settings, keys: Keys, key_may_follow: bool = False
) -> str | None:
    """Return the name of the caller's key, if keys are asked for."""
    origin = caller.headers.get("origin")
    if origin is not None and not _is_allowed(origin, caller.headers.get("host", ""), settings):
        raise TritoneError("forbidden", "pages of this origin are not allowed; see --allow-origin")
    if not settings.asks_for_keys:
        return None
    offered = offered_keys(caller)
    return None if key_may_follow and not offered else check_keys(offered, keys)


def check_keys(offered: list[str], keys: Keys) -> str:
    if not offered:
        raise TritoneError("unauthenticated", "an API key is required")
    if not (name := keys.name_of(offered)):
        raise TritoneError("unauthenticated", "the API key is not valid")
    return name


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host.rpartition(".")[2] == "localhost"


def _is_allowed(origin: str, host: str, settings: Settings) -> bool:
    if "*" in settings.allowed_origins or origin in settings.allowed_origins:
        return True
    try:
        page = urlsplit(origin)
    except ValueError:
        return False
    return bool(page.hostname) and page.netloc.lower() == host.lower()


def _host_name(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def offered_keys(caller: Handshake) -> list[str]:
    keys = caller.fields.getlist("api_key")[:1]
    scheme, _, key = caller.headers.get("authorization", "").partition(" ")
    if scheme.lower() in KEY_SCHEMES:
        keys.append(key.strip())
    protocols = caller.subprotocols
    for scheme in KEY_SCHEMES:
        if scheme in protocols[:-1]:
            keys.append(protocols[protocols.index(scheme) + 1])
    keys += (each.removeprefix(_OPENAI_KEY) for each in protocols if each.startswith(_OPENAI_KEY))
    if len(keys) > MAX_OFFERED_KEYS:  # or one request could try thousands
        raise TritoneError("unauthenticated", f"offer at most {MAX_OFFERED_KEYS} API keys")
    return keys


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
