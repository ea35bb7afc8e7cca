"""Lets any worker answer `/metrics` for all: each keeps a file of its own figures up to date."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prometheus_client import REGISTRY, Metric, write_to_textfile
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from tritone_common.process.scratch import restore_folder

_COUNTING = ("counter", "histogram")
# Any other gauge is of the nodes or of the whole gateway, and one worker's view of it will do.
_SUMMED_GAUGES = {
    *("tritone_open_streams", "tritone_backlog_seconds", "process_open_fds", "process_max_fds"),
    *("process_resident_memory_bytes", "process_virtual_memory_bytes"),
}


class Snapshots(Collector):
    def __init__(self, folder: Path, worker: int, own: Collector = REGISTRY) -> None:
        self._folder, self._file, self._own = folder, folder / f"{worker}.prom", own
        # A worker goes on from the counts of the one that it replaces, or the totals would fall.
        self._inherited = [each for each in _read(self._file) if each.type in _COUNTING]

    def collect(self) -> Iterable[Metric]:
        self.write()  # so that no other worker can later give a smaller count
        others = (file for file in self._folder.glob("*.prom") if file != self._file)
        summed = [each for file in others for each in _read(file) if _is_summed(each)]
        return _Sum([*_read(self._file), *summed]).collect()

    def write(self) -> None:
        with suppress(OSError):  # on a full disk the figures stand still
            restore_folder(self._folder)
            write_to_textfile(str(self._file), _Sum([*self._own.collect(), *self._inherited]))


class _Sum(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        whole: dict[str, Metric] = {}
        samples: dict[str, dict[object, Sample]] = {}
        for family in self._families:
            whole.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            own = samples.setdefault(family.name, {})
            for sample in family.samples:
                key = sample.name, frozenset(sample.labels.items())
                before = own[key].value if key in own else 0
                own[key] = sample._replace(value=before + sample.value)
        for name, family in whole.items():
            family.samples = list(samples[name].values())
        return whole.values()


def _is_summed(family: Metric) -> bool:
    return family.type in _COUNTING or family.name in _SUMMED_GAUGES


def _read(file: Path) -> list[Metric]:
    try:
        return list(text_string_to_metric_families(file.read_text()))
    except FileNotFoundError:
        return []
