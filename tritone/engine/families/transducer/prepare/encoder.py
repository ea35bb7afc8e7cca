"""Makes a published encoder fast, and proves on the spot that it still gives the same answers."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto, helper

from tritone.engine.audio import Floats
from tritone.engine.families.transducer.prepare import caches, rewrites, swoosh
from tritone.engine.onnx_tools.editor import Found, GraphEditor
from tritone.engine.onnx_tools.folding import Feeds, fold, plain_session
from tritone.engine.onnx_tools.quantize import quantize_rows
from tritone.engine.types import Precision

_OPSET = 13  # the rewrites' operators; ONNX Runtime has kernels for it on every device
_TOLERANCE = 1e-3  # of the output's largest magnitude
_CHECKED_CHUNKS = 10  # enough to fill the usual caches
_CHECKED_FRAMES = 333
_SMALLEST_INT8_MATRIX = 25_000  # below this, quantizing the rows costs more than int8 saves


def states_of(model: onnx.ModelProto) -> dict[str, str]:
    """Each state's input and output. An encoder that does not stream has none."""
    if not any(each.key == "decode_chunk_len" for each in model.metadata_props):
        return {}
    pairs = zip(model.graph.input[1:], model.graph.output[1:], strict=True)
    return {state.name: new_state.name for state, new_state in pairs}


def sample(model: onnx.ModelProto, batch: int, frames: int, seed: int = 0) -> Feeds:
    """Noise with the spread of log-mel features, and every state at its start."""
    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value or batch for dim in tensor.shape.dim]
        feeds[value.name] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    _, window, bins = feeds["x"].shape
    if "x_lens" in feeds:
        window = frames
        feeds["x_lens"] += frames - 7 * np.arange(batch)
    random = np.random.default_rng(seed)
    feeds["x"] = random.normal(-6, 3, (batch, window, bins)).astype(np.float32)
    return feeds


def listen(model: onnx.ModelProto) -> Floats:
    """What an encoder makes of some fixed noise, in a batch unlike those that it was folded for."""
    session, states = plain_session(model.SerializeToString()), states_of(model)
    feeds, heard = dict(sample(model, 4, _CHECKED_FRAMES)), []
    for chunk in range(_CHECKED_CHUNKS if states else 1):
        feeds["x"] = sample(model, 4, _CHECKED_FRAMES, seed=chunk)["x"]
        encoded, *rest = session.run(None, feeds)
        feeds.update(zip(states, rest, strict=False))
        heard.append(encoded)
    return np.concatenate(heard, axis=1)


def rewritten(model: onnx.ModelProto, keep_layout: bool = False) -> onnx.ModelProto:
    """With `keep_layout`, the states stay as other runtimes expect them."""
    if next(each.version for each in model.opset_import if not each.domain) < _OPSET:
        model = onnx.version_converter.convert_version(model, _OPSET)
    graph, states = GraphEditor(model), states_of(model)
    swoosh.name_softplus(graph)
    samples = [sample(model, batch, 50 * batch + 1) for batch in (1, 2, 3)]
    fold(graph, samples, only_batch_varies=bool(states))
    if not keep_layout:
        caches.rearrange(graph, states)
    rewrites.simplify(graph)
    return graph.finish()


def checked_rewrite(
    model: onnx.ModelProto, expected: Floats, report: Callable[[str], None]
) -> onnx.ModelProto:
    """The rewritten encoder if it agrees with the original, else the original."""
    try:
        candidate = rewritten(model)
        difference = np.abs(listen(candidate) - expected).max() / np.abs(expected).max()
    except Exception as error:  # an unforeseen export may break any step; it is served as it is
        report(f"Keeping the original encoder, which cannot be rewritten ({type(error).__name__})")
        return model
    if difference <= _TOLERANCE:
        return candidate
    report(f"Keeping the original encoder: the rewritten one differs by {difference:.1%}")
    return model


def at_precision(model: onnx.ModelProto, precision: Precision) -> onnx.ModelProto:
    if precision == "fp16":
        return _halved(model)
    graph = GraphEditor(model)
    if precision == "int8":
        swoosh.spell_roughly(graph)
        rewrites.pointwise_as_products(graph)
    swoosh.spell_exactly(graph)
    model = graph.finish()
    if precision == "int8":
        quantize_rows(model, lambda weight: weight.size >= _SMALLEST_INT8_MATRIX)
    return model


def _halved(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers import float16  # it takes a second to import

    # The squares in a norm, and any exponential that was not rewritten, overflow 16 bits.
    kept = [*float16.DEFAULT_OP_BLOCK_LIST, "Pow", "ReduceMean", "Exp", "Log"]
    for index, node in enumerate(model.graph.node):
        node.name = f"node/{index}"  # the converter names its casts after them
    # By name and not by kind, since the converter puts a branch's casts outside the branch.
    wide = [node.name for node in model.graph.node if node.op_type in kept]
    halved = float16.convert_float_to_float16(
        model, keep_io_types=True, op_block_list=[], node_block_list=wide
    )
    graph = GraphEditor(halved)
    graph.rewrite(("Cast", ("Cast:narrowed", "x")), _stay_wide)
    return graph.finish()


def _stay_wide(graph: GraphEditor, found: Found) -> str | None:
    """The converter passes through 16 bits even between two operators that it leaves in 32."""
    types = [graph.attributes(found[cast])["to"] for cast in ("narrowed", "out")]
    if types != [TensorProto.FLOAT16, TensorProto.FLOAT]:
        return None
    return graph.op("Cast", found["x"], to=TensorProto.FLOAT)
