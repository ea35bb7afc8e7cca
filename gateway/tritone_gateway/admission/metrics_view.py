"""What a caller may see of the metrics, whose labels name the tenants and the nodes."""

from collections.abc import Iterable, Iterator
from copy import copy

from prometheus_client import Metric
from prometheus_client.registry import Collector

from tritone_common.protocol.errors import TritoneError
from tritone_gateway.admission.access import offered_keys
from tritone_gateway.admission.keys import Keys, digest
from tritone_gateway.dialects.interface import Handshake
from tritone_gateway.settings import Settings


def metrics_for(caller: Handshake, whole: Collector, settings: Settings, keys: Keys) -> Collector:
    """All of them for the operator, and for anyone if there are no keys."""
    if not (settings.asks_for_keys or settings.metrics_key):
        return whole
    offered = offered_keys(caller)
    if settings.metrics_key and digest(settings.metrics_key) in map(digest, offered):
        return whole
    tenant = keys.name_of(offered)
    if settings.metrics_key and offered and not tenant:  # a scraper's mistake should show
        raise TritoneError("unauthenticated", "the API key is not valid")
    return _Anonymised(whole.collect(), tenant)


class _Anonymised(Collector):
    """Nodes go by their numbers, and no tenant is named but the caller."""

    def __init__(self, families: Iterable[Metric], tenant: str | None) -> None:
        self._families, self._tenant = list(families), tenant

    def collect(self) -> Iterator[Metric]:
        labels = [sample.labels for family in self._families for sample in family.samples]
        addresses = sorted({each["node"] for each in labels if "node" in each})
        numbered = {address: {"node": str(number)} for number, address in enumerate(addresses)}
        for family in map(copy, self._families):
            family.samples = [
                each._replace(labels=each.labels | numbered.get(each.labels.get("node", ""), {}))
                for each in family.samples
                if each.labels.get("key") in (None, self._tenant)
            ]
            yield family
