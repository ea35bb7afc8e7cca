"""Asks a node for a real inference. Triton itself answers "ready" even with a dead model."""

import secrets

import numpy as np

from tritone_common.triton import Triton

_AUDIO = np.zeros(1600, np.float32)


async def probe_node(address: str, timeout: float) -> None:
    """Run both ensembles' networks, or raise TritoneError."""
    triton = Triton(address)
    whole = {"vad": False, "probe": True}
    sequence = {
        "sequence_id": secrets.randbits(62) + 1,
        "sequence_start": True,
        "sequence_end": True,
    }
    try:
        await triton.infer("streaming_asr", _AUDIO, whole | sequence, timeout)
        await triton.recognize(_AUDIO, whole, urgent=True, timeout=timeout)
    finally:
        await triton.close()
