"""Runs a test on an event loop whose clock jumps to the next timer, so that waiting is free."""

import asyncio
import functools
import selectors

_LONGEST_SECONDS = 3600


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += max(timeout or 0, 1e-6)  # as on a real clock, no turn of the loop is free
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(selector := _Jumping())
        self.time = lambda: selector.now


def in_virtual_time(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        with asyncio.Runner(loop_factory=_Loop) as runner:
            runner.run(asyncio.wait_for(test(*arguments, **keywords), _LONGEST_SECONDS))

    return run
