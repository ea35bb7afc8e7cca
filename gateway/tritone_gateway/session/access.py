"""Who may transcribe: API keys, and the origins of web pages."""

import ipaddress
from urllib.parse import urlsplit

from tritone_common.errors import TritoneError
from tritone_gateway.dialects.interface import Handshake
from tritone_gateway.session.keys import Keys
from tritone_gateway.settings import Settings

# A browser cannot set a header on a WebSocket, so it offers one of these and then the key.
KEY_SCHEMES = ("bearer", "token")
_OPENAI_KEY = "openai-insecure-api-key."  # begins the subprotocol in which its SDK sends one


def check_access(caller: Handshake, settings: Settings, keys: Keys) -> str | None:
    """Return the name of the caller's key, if keys are asked for."""
    origin = caller.headers.get("origin")
    if origin is not None and not _is_allowed(origin, caller.headers.get("host", ""), settings):
        raise TritoneError("forbidden", "pages of this origin are not allowed; see --allow-origin")
    if not settings.asks_for_keys:
        return None
    if not (offered := _offered_keys(caller)):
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
    if not page.hostname or page.netloc.lower() != host.lower():
        return False
    # Any site can point its own name at this machine, and would then pass for our own page.
    unguarded = is_loopback(settings.host) and not settings.asks_for_keys
    return not unguarded or is_loopback(page.hostname) or _ip_address(page.hostname) is not None


def _offered_keys(caller: Handshake) -> list[str]:
    keys = caller.fields.getlist("api_key")[:1]
    scheme, _, key = caller.headers.get("authorization", "").partition(" ")
    if scheme.lower() in KEY_SCHEMES:
        keys.append(key.strip())
    protocols = caller.subprotocols
    for scheme in KEY_SCHEMES:
        if scheme in protocols[:-1]:
            keys.append(protocols[protocols.index(scheme) + 1])
    return keys + [
        each.removeprefix(_OPENAI_KEY) for each in protocols if each.startswith(_OPENAI_KEY)
    ]


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
