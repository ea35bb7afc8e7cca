"""The gateway's flags for sherpa's clients, whose protocols have no settings."""

from dataclasses import fields
from typing import Any

import click
import cloup

from tritone.cli.flags import option
from tritone_gateway.settings import SherpaPreferences

sherpa_options = cloup.option_group(
    "For sherpa's clients",
    option(
        "--sherpa-sample-rate",
        type=click.IntRange(4_000, 384_000),
        default=SherpaPreferences.sample_rate,
        metavar="HZ",
        help="The rate of audio from sherpa clients that send none.",
    ),
    option(
        "--sherpa-language",
        metavar="TAG",
        help="The language of audio from sherpa clients.  [default: detected]",
    ),
    option(
        "--sherpa-final",
        type=click.Choice(["segment", "stream"]),
        default=SherpaPreferences.final,
        help="What the key `final` marks the end of. k2's C++ client needs stream.",
    ),
    option(
        "--sherpa-ending",
        type=click.Choice(["close", "done"]),
        default=SherpaPreferences.ending,
        help="End a sherpa stream by closing it, or send `Done!` first.",
    ),
    option(
        "--sherpa-reply",
        type=click.Choice(["auto", "json", "text"]),
        default=SherpaPreferences.reply,
        help="The form of non-streaming replies: auto is JSON for sherpa-onnx and text for k2.",
    ),
)


def take_sherpa_preferences(flags: dict[str, Any]) -> SherpaPreferences:
    names = [each.name for each in fields(SherpaPreferences)]
    return SherpaPreferences(**{name: flags.pop(f"sherpa_{name}") for name in names})
