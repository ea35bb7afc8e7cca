"""A server process's event loop and signals."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    """`asyncio.run`, on the faster loop where there is one."""
    if sys.platform == "win32":
        asyncio.run(main)
    else:
        import uvloop

        uvloop.run(main)


def stop_on_signals() -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set. Call it within the running loop."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop


def on_hangup(call: Callable[[], None]) -> None:
    """Where there is a SIGHUP. Its handler may have interrupted anything, so the loop calls."""

    def handle(*_: object) -> None:
        try:
            asyncio.get_running_loop().call_soon_threadsafe(call)
        except RuntimeError:  # the loop has yet to start
            call()

    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, handle)
