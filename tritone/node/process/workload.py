"""Reads from Triton's metrics what a node has yet to answer."""

import urllib.request
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from tritone.node import layout

_QUEUED = "nv_inference_pending_request_count"
_AT_WORK = (layout.ADMITTED_METRIC, layout.STREAMS_METRIC, layout.RECORDINGS_METRIC, _QUEUED)


class Workload(NamedTuple):
    has_any: bool
    has_unadmitted: bool  # recordings that Triton has accepted, and the first stage has not seen


def read_workload(address: str) -> Workload | None:
    """None if Triton does not answer."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://{address}/metrics", timeout=2) as response:
            families = text_string_to_metric_families(response.read().decode())
    except OSError:
        return None
    busy = [each for family in families for each in family.samples if each.value > 0]
    return Workload(
        any(each.name in _AT_WORK for each in busy),
        any(each.name == _QUEUED and each.labels["model"] == "offline_features" for each in busy),
    )
