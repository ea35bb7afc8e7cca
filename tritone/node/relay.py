"""Hands `offline_asr`'s clips to the live recognizer, which has the weights and the scheduler."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import triton_python_backend_utils as pb

from tritone.engine.stages.messages import Envelope, Hypotheses, Segments, with_ticket
from tritone.engine.stages.streams import explain
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.node_protocol import RECOGNIZER, mixed_up, new_sequence_id


def relay(batch_size: int) -> Callable[[Sequence[Segments]], list[Hypotheses]]:
    """A batch's clips are asked for side by side, so that the recognizer can batch them too."""
    threads = ThreadPoolExecutor(batch_size, "relay")
    return lambda clips: list(threads.map(_recognize, clips))


def _recognize(clip: Segments) -> Hypotheses:
    id = new_sequence_id()
    try:
        try:
            message = msgspec.msgpack.encode(with_ticket(clip, id))
            answer = _ask(id, message, pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START)
            while (wait := answer.result.credit.poll_after) is not None:
                time.sleep(wait)
                answer = _ask(id)
            if answer.result.ticket != id and not answer.envelope.error:
                raise mixed_up()
            return with_ticket(answer, clip.result.ticket)
        finally:
            _ask(id, flags=pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END)
    except TritoneError as error:
        return Hypotheses(Envelope(None, error=explain(error)))


def _ask(id: int, message: bytes = b"", flags: int = 0) -> Hypotheses:
    response = pb.InferenceRequest(
        model_name=RECOGNIZER,
        inputs=[pb.Tensor("SEGMENTS", np.array([[message]], object))],
        requested_output_names=["HYPOTHESES"],
        correlation_id=id,
        flags=flags,
        parameters={"background": True},
    ).exec()
    if response.has_error():
        raise TritoneError("internal", f"the recognizer failed: {response.error().message()}")
    answer = pb.get_output_tensor_by_name(response, "HYPOTHESES").as_numpy()[0, 0]
    return msgspec.msgpack.decode(answer, type=Hypotheses)
