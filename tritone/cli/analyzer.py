"""`tritone perf-analyzer`."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

import click

from tritone.bench.analyzer import REQUEST_SECONDS, Analyzer, write_inputs
from tritone.bench.clips import load_clips
from tritone.bench.manifest import Utterance, named_language
from tritone.cli.flags import option
from tritone.cli.sources import find_sources
from tritone.engine.errors import SetupError

_ROW = "{:<13}  {:>7}  {:>13}  {:>9}  {:>9}"


@click.command("perf-analyzer", context_settings={"show_default": True})
@click.argument("audio", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@option("--triton", default="127.0.0.1:8001", metavar="HOST:PORT", help="The node's gRPC address.")
@option("--language", metavar="TAG", help="The node's, or detected, if left out.")
@click.option(
    "--ensemble",
    "ensembles",
    type=click.Choice(list(REQUEST_SECONDS)),
    multiple=True,
    default=list(REQUEST_SECONDS),
)
@click.option(
    "--concurrency",
    "concurrencies",
    type=click.IntRange(1, 10_000),
    multiple=True,
    default=(1, 4),
    help="Requests at once. May be repeated.",
)
@click.option("--window", type=click.IntRange(1, 3600), default=5, help="Seconds; a row takes 3.")
@click.option("--json", "as_json", is_flag=True, help="Print each row as a JSON object.")
@click.option(
    "--program",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A perf_analyzer of your own. By default one is fetched through pip.",
)
def perf_analyzer(
    audio: Sequence[Path],
    triton: str,
    language: str | None,
    ensembles: Sequence[str],
    concurrencies: Sequence[int],
    window: int,
    as_json: bool,
    program: str | None,
) -> None:
    """Run NVIDIA's perf_analyzer against a running node, on AUDIO: files, or folders of them."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(
            load_clips(Utterance(source.path, "") for source in find_sources(audio)), folder
        )
        command = [program] if program else _fetched()
        analyzer = Analyzer(command, triton, folder, window, named_language(language))
        if not as_json:
            click.echo(_ROW.format("Ensemble", "At once", "Audio s per s", "p50, ms", "p95, ms"))
        for ensemble, concurrency in product(ensembles, concurrencies):
            row = asdict(analyzer.measure(ensemble, concurrency))
            cells = (f"{each:.1f}" if isinstance(each, float) else each for each in row.values())
            click.echo(json.dumps(row) if as_json else _ROW.format(*cells))


def _fetched() -> list[str]:
    from tritone.node.process.analyzer import fetch_perf_analyzer  # only where a node can run

    try:
        return fetch_perf_analyzer()
    except SetupError as error:
        raise click.ClickException(str(error)) from None
