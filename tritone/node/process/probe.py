"""Asks a node for a real inference. Triton itself answers "ready" even with a dead model."""

import asyncio
import contextlib

import msgspec
import numpy as np

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.node_protocol import Result, new_sequence_id
from tritone_common.protocol.options import Options
from tritone_common.session.triton import NodeSequence, Triton, check_ticket

_AUDIO = np.zeros(1600, np.float32)
_RELAY_SECONDS = 1


async def probe(triton: Triton, timeout: float, runs_networks: bool = True) -> None:
    """Pass every stage of both ensembles, or raise TritoneError."""
    options = Options(vad=not runs_networks)
    await NodeSequence(triton, timeout).send(_AUDIO, start=options, end=True, probe=True)
    try:
        await asyncio.wait_for(triton.recognize(_AUDIO, options, live=True), timeout)
    except TimeoutError:
        raise TritoneError("unavailable", "the final model does not answer") from None
    # Its relay may wait long behind files, but a dead one fails at once.
    with contextlib.suppress(TimeoutError):
        asking = triton.infer(
            "offline_asr", _AUDIO, {"ticket": (ticket := new_sequence_id())}, None
        )
        answer = await asyncio.wait_for(asking, _RELAY_SECONDS)
        check_ticket(msgspec.json.decode(answer, type=Result), ticket)


async def probe_node(address: str, timeout: float) -> None:
    triton = Triton(address)
    try:
        await probe(triton, timeout)
    finally:
        await triton.close()
