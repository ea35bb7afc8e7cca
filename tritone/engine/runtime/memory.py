"""What to do when a batch does not fit into the device's memory."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTENTION_BYTES = 2 << 30  # the most scratch memory that one batch's attention may ask for

# ONNX Runtime has no error class for it. These are the words of its arena, of CUDA, of cuBLAS and
# cuDNN, and of C++.
_OUT_OF_MEMORY = re.compile(
    r"Failed to allocate memory|Available memory of \d+ is smaller|out of memory"
    r"|ALLOC(ATION)?_FAILED|bad_alloc"
)

_log = logging.getLogger(__name__)


class StateLostError(Exception):
    """Memory ran out while streams' states were half updated. Later batches will be smaller.

    The streams must be built again from their frames, and the work can then be retried.
    """


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def rows_within_scratch(heads: int, positions: int, element_bytes: int) -> int:
    """The largest batch for self-attention that holds its scores and their softmax whole."""
    return max(1, ATTENTION_BYTES // (2 * heads * positions**2 * element_bytes))


def in_halves(
    work: Callable[[Sequence[Item]], Sequence[Result]], batch: Sequence[Item]
) -> list[Result]:
    """Do the work, which gives a result for each item. If memory runs out, do each half by itself.

    Work that raises must have changed nothing. One item that does not fit raises.
    """
    try:
        return list(work(batch))
    except Exception as error:
        if len(batch) < 2 or not is_out_of_memory(error):
            raise
    # Out here the traceback is gone, and with it the failed attempt's tensors.
    _log.warning("A batch of %d ran out of memory, and is split", len(batch))
    middle = len(batch) // 2
    return in_halves(work, batch[:middle]) + in_halves(work, batch[middle:])
