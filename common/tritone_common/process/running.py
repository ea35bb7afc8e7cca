"""A server process's event loop and signals."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any

_STOPPING = (signal.SIGINT, signal.SIGTERM)


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    """`asyncio.run`, on the faster loop where there is one. It is the process's last work."""
    try:
        if sys.platform == "win32":
            asyncio.run(main)
        else:
            import uvloop

            uvloop.run(main)
    finally:
        _ignore_signals()


def schedule_in_batches() -> None:
    """Keep this thread, and all that it starts, from interrupting each other on a busy core.

    Each frame and request would otherwise wake a process at once, and all would work with cold
    caches. This way one waits a few milliseconds, and then finds several things to do.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:  # or the operator has chosen
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def stop_on_signals() -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set. Call it within the running loop."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def handle(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop.set)

    for number in _STOPPING:
        signal.signal(number, handle)
    return stop


def exit_on_signals() -> None:
    """Before there is a loop, SIGTERM must clean up as Ctrl-C does."""

    def handle(number: int, _: object) -> None:
        _ignore_signals()
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(0)

    for number in _STOPPING:
        signal.signal(number, handle)


def _ignore_signals() -> None:
    """Only cleaning up is left, and a second signal must not cut that short."""
    for number in _STOPPING:
        signal.signal(number, signal.SIG_IGN)


def on_hangup(call: Callable[[], None]) -> None:
    """Where there is a SIGHUP. Its handler may have interrupted anything, so the loop calls."""

    def handle(*_: object) -> None:
        try:
            asyncio.get_running_loop().call_soon_threadsafe(call)
        except RuntimeError:  # the loop has yet to start
            call()

    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, handle)
