"""Why a measurement cannot be made."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


class BenchError(click.ClickException):
    """Shown as one line."""


@contextmanager
def needing_extra() -> Iterator[None]:
    """Around the import of a package that only the `bench` extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BenchError(
            f"{error.name} is missing: install Tritone with its bench extra, 'tritone[bench]'"
        ) from None
