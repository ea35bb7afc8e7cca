"""Runs every GPU session twice: on the stand-ins for its counts, and on the CPU for its values.

So a search takes the steps that it would on a GPU. Use it only in a process of its own.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import onnxruntime as ort

from tests.support.cuda.libraries import Counts, counts
from tritone.engine.runtime import ERRORS_ONLY, sessions
from tritone.engine.runtime.fixed import FixedNetwork


@dataclass
class Trace:
    """Of one network."""

    on_cpu: set[str]  # the kinds of its operators that run there
    outputs: int
    is_bound: bool = False  # its outputs stay on the device
    runs: list[Counts] = field(default_factory=list)
    calls: list[Counts] = field(default_factory=list)  # runs, with the copies to and from them


traces: dict[str, Trace] = {}  # by the graph's file, or else by its first output
_open_session, _options = sessions.open_session, ort.SessionOptions


def install():
    sessions.open_session, ort.SessionOptions = _Twins.open, _recording_placement
    FixedNetwork.run, FixedNetwork.fetch = map(_counted, (FixedNetwork.run, FixedNetwork.fetch))
    ort.set_default_logger_severity(ERRORS_ONLY)
    ort.preload_dlls = lambda: None  # or it would load real libraries, where there are any


def _counted(method):
    def call(network, *arguments):
        before, outputs = counts(), method(network, *arguments)
        network._session.trace.calls.append(counts() - before)
        return outputs

    return call


def _recording_placement():
    options = _options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


class _Twins:
    def __init__(self, gpu, cpu):
        self._gpu, self._cpu = gpu, cpu

    @classmethod
    def open(cls, runtime, graph, weights, captures):
        asked = _open_session(runtime, graph, weights, captures)
        on_cpu = {
            node.op_type
            for part in asked.get_provider_graph_assignment_info()
            for node in part.get_nodes()
            if part.ep_name == "CPUExecutionProvider"
        }
        name = graph.stem if isinstance(graph, Path) else asked.get_outputs()[0].name
        traces[name] = asked.trace = Trace(on_cpu, len(asked.get_outputs()))
        if runtime.gpu is None:
            return asked
        return cls(asked, _open_session(replace(runtime, gpu=None), graph, weights, False))

    def __getattr__(self, name):
        return getattr(self._gpu, name)

    def run(self, *arguments):
        self._count(self._gpu.run, *arguments)
        self.trace.calls.append(self.trace.runs[-1])
        return self._cpu.run(*arguments)

    def io_binding(self):
        self.trace.is_bound = True
        return _Bindings(self._gpu.io_binding(), self._cpu.io_binding())

    def run_with_iobinding(self, bindings, options):
        self._count(self._gpu.run_with_iobinding, bindings.gpu, options)
        self._cpu.run_with_iobinding(bindings.cpu)

    def _count(self, run, *arguments):
        before = counts()
        try:
            run(*arguments)
        except Exception:
            # Paraformer sizes its decoder by a count of tokens, which the stand-ins cannot give.
            if not (counts() - before).downloads:
                raise
        self.trace.runs.append(counts() - before)


@dataclass
class _Bindings:
    """Both have the same addresses, since the stand-ins' memory is the host's."""

    gpu: ort.IOBinding
    cpu: ort.IOBinding

    def bind_input(self, name, device, number, *place):
        self.gpu.bind_input(name, device, number, *place)
        self.cpu.bind_input(name, "cpu", 0, *place)

    def bind_output(self, name, device, number, *place):
        self.gpu.bind_output(name, device, number, *place)
        self.cpu.bind_output(name, "cpu", 0, *place)

    def get_outputs(self):
        return self.gpu.get_outputs()
