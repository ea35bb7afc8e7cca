"""`tritone bench`."""

import json
import math
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tritone.bench.errors import BenchError
from tritone.bench.manifest import named_language, read_manifest
from tritone.cli.flags import option

_STREAMS = click.IntRange(1, 10_000)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


class _Seconds(click.FloatRange):
    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number", param, ctx)
        return seconds


_SECONDS = _Seconds(0, 3600, min_open=True)


@click.command(context_settings={"show_default": True})
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@option("--server", default="http://127.0.0.1:6006", metavar="URL", help="A running gateway.")
@option("--api-key", help="If the server needs one.")
@option("--language", help="Of recordings whose manifest names none. Detected if left out.")
@click.option("--only", type=click.Choice(["files", "live"]), help="Take one of the measurements.")
@click.option(
    "--split-channels", is_flag=True, help="Play two-channel calls live; a stream is a call."
)
@click.option("--limit", type=click.IntRange(1), help="Use this many recordings, evenly spread.")
@click.option("--connections", type=_STREAMS, default=8, help="Files that are sent at once.")
@click.option(
    "--streams",
    type=_STREAMS,
    multiple=True,
    help="Try this many live streams instead of searching. May be repeated.",
)
@click.option("--up-to", type=_STREAMS, default=1024, help="The most streams that are tried.")
@click.option("--seconds", type=_SECONDS, default=30, help="The length of each live stream.")
@click.option("--bound", type=_SECONDS, default=1.5, help="On end of speech to final, p95.")
@click.option("--partial-bound", type=_SECONDS, default=2, help="On the partial interval, p50.")
@click.option(
    "--endpoint-ms",
    type=click.IntRange(100, 10_000),
    help="The silence that ends a live segment. The server's default if left out.",
)
@click.option(
    "--finalize-ms", type=click.IntRange(0, 500), help="Send finalize this long after the speech."
)
@click.option(
    "--turn-detection", type=click.Choice(["silence", "model"]), help="What ends a live turn."
)
@click.option("--speech-events", is_flag=True, help="Also time speech_started.")
@click.option("--packet-ms", type=click.IntRange(10, 1000), default=20, help="Of live audio.")
@click.option("--json", "json_path", type=_OUTPUT, help="Write every figure and transcript here.")
@click.option("--plot", "plot_path", type=_OUTPUT, help="Draw the delays: .png, .svg or .pdf.")
def bench(
    manifest: Path,
    server: str,
    api_key: str | None,
    language: str | None,
    only: str | None,
    split_channels: bool,
    limit: int | None,
    connections: int,
    streams: tuple[int, ...],
    up_to: int,
    seconds: float,
    bound: float,
    partial_bound: float,
    endpoint_ms: int | None,
    finalize_ms: int | None,
    turn_detection: str | None,
    speech_events: bool,
    packet_ms: int,
    json_path: Path | None,
    plot_path: Path | None,
) -> None:
    """Measure a running server's error rate, speed, latency and capacity.

    MANIFEST is a JSON Lines file with audio_filepath and text, a Kaldi wav.scp with its text
    beside it, or a LibriSpeech folder. Speakers are scored where a recording has an RTTM file
    beside it, and a folder of such pairs will do as MANIFEST. With --split-channels, so will any
    folder of calls.
    """
    # Not at the top, as `tritone --help` must work without the bench extra.
    from rich.console import Console, Group

    from tritone.bench.live import Bounds, Load
    from tritone.bench.report import Report, describe_files
    from tritone.bench.session import Session
    from tritone.bench.target import Tritone
    from tritone_common.process.running import run_loop

    if split_channels:
        if only == "files" or finalize_ms is not None or speech_events:
            raise click.UsageError(
                "--split-channels does not go with --only files, --finalize-ms or --speech-events"
            )
        only = "live"
    if plot_path:
        from tritone.bench import plot

        plot.check_format(plot_path)
        if only == "files":
            raise click.UsageError("--plot draws the live delays, which --only files leaves out")
    for path in filter(None, (json_path, plot_path)):
        if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
            raise BenchError(f"cannot write {path}: its folder is missing or read-only")
    listed = read_manifest(manifest, needs_labels=not split_channels)
    count = min(limit or len(listed), len(listed))
    chosen = (listed[index * len(listed) // count] for index in range(count))
    utterances = [
        replace(each, language=each.language or named_language(language)) for each in chosen
    ]
    has_turns = any(each.turns for each in utterances)
    if has_turns and not any(each.text for each in utterances):
        only = only or "files"  # latency needs transcripts
    after = None if finalize_ms is None else finalize_ms / 1000
    asked = {"turn_detection": turn_detection, "speech_events": speech_events}
    live = {name: value for name, value in asked.items() if value}
    report = Report(
        Load(seconds, packet=packet_ms / 1000, finalize_after=after), Bounds(bound, partial_bound)
    )
    session = Session(Tritone(server, api_key, endpoint_ms, has_turns, **live), utterances, report)
    console = Console(highlight=False)

    async def measure() -> None:
        await session.warm_up()
        if only != "live":
            await session.measure_files(connections)
        if report.batch:
            console.print(Group(*describe_files(report.batch)))
        if only != "files":
            await session.measure_live(streams, up_to, split_channels)

    _allow_many_sockets()
    try:
        run_loop(measure())
    finally:  # what has been measured outlasts Ctrl-C
        if report.trials:
            console.print(Group(*report.describe_live()))
        if json_path and (report.batch or report.trials):
            text = json.dumps(report.to_json(), indent=2, ensure_ascii=False)
            json_path.write_text(text + "\n", "utf-8", errors="backslashreplace")
        if plot_path and report.trials:
            plot.plot(report, plot_path)


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # macOS reports more than it allows
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
