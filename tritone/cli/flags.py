"""Flags that can also be set from the environment."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, get_args

import click
import cloup

from tritone_common.protocol.languages import language_tag
from tritone_common.protocol.options import Redaction

Command = TypeVar("Command", bound=Callable[..., Any])


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """A click option that also reads a variable: TRITONE_MAX_STREAMS for --max-streams."""
    variable = "TRITONE_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    defaults: dict[str, Any] = {"envvar": variable, "show_envvar": True, "show_default": True}
    return cloup.option(flag, *names, **(defaults | settings))


def split_commas(
    context: click.Context, flag: click.Parameter, values: Sequence[str]
) -> tuple[str, ...]:
    """A list may be given by repeating its flag, or with commas."""
    items = tuple(item.strip() for value in values for item in value.split(","))
    if not all(items):
        raise click.BadParameter("must not be empty")
    return items


def redact_option(help: str) -> Callable[[Any], Any]:
    classes = get_args(Redaction)

    def read(
        context: click.Context, flag: click.Parameter, values: Sequence[str]
    ) -> tuple[str, ...]:
        choose = click.Choice(classes, case_sensitive=False)
        return tuple(choose(each, flag, context) for each in split_commas(context, flag, values))

    return option("--redact", multiple=True, callback=read, metavar=",".join(classes), help=help)


def combine(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator, listed in the order given."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def without_flags() -> dict[str, str]:
    """The environment for a command that must see only the flags on its command line."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("TRITONE_") or name == "TRITONE_CACHE"
    }


def _language(context: click.Context, flag: click.Parameter, text: str | None) -> str | None:
    try:
        return language_tag(text or "")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


language_option = option(
    "--language",
    callback=_language,
    metavar="TAG",
    help="The language of requests that name none.  [default: detected]",
)
