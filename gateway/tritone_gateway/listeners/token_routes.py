"""Gives out short-lived tokens, as Deepgram and OpenAI do."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tritone_common.protocol.errors import TritoneError, invalid_argument
from tritone_gateway import logs
from tritone_gateway.admission.access import own_key
from tritone_gateway.dialects.deepgram import results as deepgram
from tritone_gateway.dialects.interface import ErrorBody, Handshake
from tritone_gateway.dialects.openai import transcription as openai
from tritone_gateway.dialects.openai.session import SECRET_PREFIX, Settings
from tritone_gateway.listeners.handshake import admit
from tritone_gateway.listeners.upload_route import refusal
from tritone_gateway.service import Service

MAX_BODY_BYTES = 64 << 10

_Body = TypeVar("_Body")
# From a token's seconds and claims to the token, and the time at which it expires.
_Sign = Callable[[float, Mapping[str, object]], tuple[str, int]]


class _Grant(Struct):
    ttl_seconds: Annotated[float, Meta(ge=1, le=3_600)] | None = None


class _Expiry(Struct):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Meta(ge=10, le=7_200)] = 600


class _ClientSecret(Struct):
    expires_after: _Expiry | None = None
    session: dict[str, Any] | None = None


def _grant(asked: _Grant, caller: Handshake, sign: _Sign) -> object:
    seconds = math.ceil(asked.ttl_seconds or 30)
    return {"access_token": sign(seconds, {})[0], "expires_in": seconds}


def _client_secret(asked: _ClientSecret, caller: Handshake, sign: _Sign) -> object:
    settings = Settings(caller.models).updated(asked.session or {})
    seconds = (asked.expires_after or _Expiry()).seconds
    token, expires_at = sign(seconds, {"session": settings.as_asked()})
    session = settings.describe(caller.request_id.replace("-", ""))
    return {"value": SECRET_PREFIX + token, "expires_at": expires_at, "session": session}


def token_routes(service: Service) -> list[Route]:
    def route(
        path: str,
        kind: type[_Body],
        reply: Callable[[_Body, Handshake, _Sign], object],
        error_body: ErrorBody,
    ) -> Route:
        async def answer(request: Request) -> Response:
            def sign(seconds: float, claims: Mapping[str, object]) -> tuple[str, int]:
                expires_at = math.ceil(time.time() + seconds)
                token = service.keys.tokens.make(key, expires_at, claims)
                logs.info("token made", key=caller.key_name, seconds=seconds)
                return token, expires_at

            try:
                caller = admit(request, service)
                key = own_key(caller, service.keys)
                body = reply(await _read(request, kind), caller, sign)
            except TritoneError as error:
                return refusal(error, error_body)
            except ClientDisconnect:
                return Response(status_code=400)
            return JSONResponse(body, headers={"Cache-Control": "no-store"})

        return Route(path, answer, methods=["POST"])

    return [
        route("/v1/auth/grant", _Grant, _grant, deepgram.error_body),
        route("/v1/realtime/client_secrets", _ClientSecret, _client_secret, openai.error_body),
    ]


async def _read(request: Request, kind: type[_Body]) -> _Body:
    body = b""
    async for data in request.stream():
        if len(body := body + data) > MAX_BODY_BYTES:
            raise TritoneError("too_large", f"the body may have {MAX_BODY_BYTES >> 10} KiB")
    try:
        return msgspec.json.decode(body.strip() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise invalid_argument(f"the body cannot be read: {str(error)[:200]}") from None
