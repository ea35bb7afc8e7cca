"""The adapters' own work, with a stand-in for the module that only Triton's stub has."""

import importlib
import json
import sys
from unittest.mock import MagicMock

import pytest


@pytest.mark.parametrize(
    ("stage", "changes"), [("asr_detokenizer", []), ("offline_detokenizer", [2, -2])]
)
def test_only_offline_requests_count_as_recordings(monkeypatch, tmp_path, stage, changes):
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", triton := MagicMock())
    backend = importlib.reload(importlib.import_module("tritone.node.backend"))
    config = {
        "parameters": {"format": {"string_value": "1"}},
        "max_batch_size": 8,
        "instance_group": [{"count": 1}],
    }
    place = {"model_name": stage, "model_repository": str(tmp_path), "model_version": "1"}
    adapter = backend._Adapter()
    adapter.initialize({"model_config": json.dumps(config), **place})
    adapter.answer = list
    adapter.execute(["one", "two"])
    gauge = triton.MetricFamily().Metric()
    assert [call.args[0] for call in gauge.increment.call_args_list] == changes
