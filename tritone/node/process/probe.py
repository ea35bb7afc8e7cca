"""Asks a node for a real inference. Triton itself answers "ready" even with a dead model."""

import numpy as np

from tritone_common.protocol.options import Options
from tritone_common.session.triton import NodeSequence, Triton, recognize

_AUDIO = np.zeros(1600, np.float32)


async def probe(triton: Triton, timeout: float, runs_networks: bool = True) -> None:
    """Pass every stage of both ensembles, or raise TritoneError."""
    options = Options(vad=not runs_networks)
    await NodeSequence(triton, timeout).send(_AUDIO, start=options, end=True, probe=True)
    await recognize(triton, _AUDIO, options, urgent=True, timeout=timeout)


async def probe_node(address: str, timeout: float) -> None:
    triton = Triton(address)
    try:
        await probe(triton, timeout)
    finally:
        await triton.close()
