"""Short-lived tokens. Each is a JWT that an API key has signed, so nothing has to be stored."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping
from functools import cached_property

import jwt

from tritone_common.protocol.errors import TritoneError

# Whoever holds a token can test guesses of its key. So a short key is stretched, which takes
# 40 ms of the event loop, and can be done for only so many.
LONG_KEY_CHARACTERS = 20
MAX_SHORT_KEYS = 16
MAX_TOKEN_CHARACTERS = 7_000  # a header's line may have 8 KiB

_SALT = b"tritone tokens 1"  # gateways share nothing but their keys
_TOKEN = re.compile(r"(?:ek_)?(eyJ[\w.-]+)", re.ASCII)  # OpenAI's have that prefix


class Tokens:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` has the name of each key."""
        self._names = names

    def make(self, key: str | None, expires_at: int, claims: Mapping[str, object]) -> str:
        """Without a key it opens nothing, which does for a gateway that asks for none."""
        signing = secrets.token_bytes(32) if key is None else self._signing_keys.get(key)
        if not signing:
            raise TritoneError(
                "forbidden",
                f"only the first {MAX_SHORT_KEYS} keys of under {LONG_KEY_CHARACTERS} characters "
                "can make tokens; use a longer key",
            )
        payload = {**claims, "exp": expires_at, "jti": secrets.token_urlsafe(9)}
        token = jwt.encode(payload, signing, "HS256", {"kid": _id_of(signing)})
        if len(token) > MAX_TOKEN_CHARACTERS:
            raise TritoneError(
                "too_large", "a token holds about 5 KB of settings; send more once connected"
            )
        return token

    def name_of(self, offered: Iterable[str]) -> str | None:
        """That of the key behind the first good token. One that has expired raises."""
        return next(filter(None, map(self._name_of, offered)), None)

    def _name_of(self, offered: str) -> str | None:
        if (
            not (match := _TOKEN.fullmatch(offered))
            or len(token := match[1]) > MAX_TOKEN_CHARACTERS
        ):
            return None
        try:
            key = self._keys_by_id[jwt.get_unverified_header(token)["kid"]]
            jwt.decode(token, self._signing_keys[key], ["HS256"], {"require": ["exp"]})
        except jwt.ExpiredSignatureError:
            raise TritoneError("unauthenticated", "the token has expired") from None
        except (jwt.InvalidTokenError, KeyError, RecursionError):
            return None
        return self._names[key]

    @cached_property
    def _signing_keys(self) -> dict[str, bytes]:
        short = [key for key in self._names if len(key) < LONG_KEY_CHARACTERS]
        long = [key for key in self._names if len(key) >= LONG_KEY_CHARACTERS]
        return {key: _signing_key(key) for key in short[:MAX_SHORT_KEYS] + long}

    @cached_property
    def _keys_by_id(self) -> dict[str, str]:
        return {_id_of(signing): key for key, signing in self._signing_keys.items()}


def _signing_key(key: str) -> bytes:
    secret = key.encode(errors="surrogatepass")
    if len(key) < LONG_KEY_CHARACTERS:
        return hashlib.scrypt(secret, salt=_SALT, n=1 << 14, r=8, p=1, dklen=32)
    return hashlib.sha256(_SALT + secret).digest()


def _id_of(signing_key: bytes) -> str:
    """Not of the key itself, or a guess could be tested without stretching it."""
    return hashlib.sha256(signing_key).hexdigest()[:16]
