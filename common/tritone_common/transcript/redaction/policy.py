"""What a request may ask for beside redaction, and who does the masking."""

import hmac
from collections.abc import Collection

import msgspec

from tritone_common.protocol.options import Options, Redaction
from tritone_common.transcript.redaction.redactor import LANGUAGES, check_language

GATEWAY_KEY = "TRITONE_GATEWAY_KEY"  # the variable that gives a node and its gateways their key


def check_model(languages: Collection[str]) -> None:
    """Takes a model's languages, which are none if it does not say."""
    if languages and not any(each in languages for each in LANGUAGES):
        check_language(min(languages))


def withheld(options: Options) -> set[str]:
    """The options that no model may be given.

    A prompt can teach it to write digits and cues in any way, and no list of forms would hold.
    """
    return {"prompt"} if options.redact else set()


def imposed(options: Options, classes: Collection[Redaction], gateway_key: str | None) -> Options:
    """For a node that masks `classes` for everyone.

    It leaves that only to a gateway that has its key, which sees a call's channels together.
    """
    if not classes:
        return options
    given = (options.gateway_key or "").encode(errors="replace")
    is_trusted = gateway_key and hmac.compare_digest(given, gateway_key.encode())
    if is_trusted and set(classes) <= set(options.redact):
        return options
    redact = tuple(dict.fromkeys([*options.redact, *classes]))
    return msgspec.structs.replace(options, redact=redact, is_masked_by_node=True)
