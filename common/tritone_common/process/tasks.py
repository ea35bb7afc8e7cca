"""Runs coroutines side by side."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any


async def together(*jobs: Coroutine[Any, Any, object]) -> None:
    """If one fails, the others are cancelled and its own exception is raised."""
    if len(jobs) == 1:  # a task for every request of a mono stream would be felt
        await jobs[0]
        return
    try:
        async with asyncio.TaskGroup() as tasks:
            for job in jobs:
                tasks.create_task(job)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def first_of(*jobs: Awaitable[object]) -> None:
    """Wait for one job to end, and cancel the others."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)  # or a second failure is logged
