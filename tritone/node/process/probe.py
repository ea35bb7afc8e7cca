"""Asks a node for a real inference. Triton itself answers "ready" even with a dead model."""

import numpy as np

from tritone_common.options import Options
from tritone_common.triton import NodeSequence, Triton, recognize

_AUDIO = np.zeros(1600, np.float32)
_AS_SPEECH = Options(vad=False)


async def probe(triton: Triton, timeout: float) -> None:
    """Run both ensembles' networks, or raise TritoneError."""
    await NodeSequence(triton, timeout).send(_AUDIO, start=_AS_SPEECH, end=True, probe=True)
    await recognize(triton, _AUDIO, _AS_SPEECH, urgent=True, timeout=timeout)


async def probe_node(address: str, timeout: float) -> None:
    triton = Triton(address)
    try:
        await probe(triton, timeout)
    finally:
        await triton.close()
