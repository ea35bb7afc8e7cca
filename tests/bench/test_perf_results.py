import json
import math

from perf.compare import results


def test_medians_keep_never_and_leave_out_what_a_run_could_not_tell():
    runs = {"a": [3, 1, 2], "b": [1, math.inf, math.inf], "c": [math.nan, 4, 6]}
    summary = results.summarize(("m", name, v) for name, values in runs.items() for v in values)
    assert {name: each["median"] for name, each in summary["m"].items()} == {
        "a": 2,
        "b": None,
        "c": 5,
    }


def test_rows_run_alone_add_up(tmp_path):
    for row, value in [("a", 1), ("b", 2), ("a", 3)]:
        results.keep(tmp_path / "r.json", row, {"value": value})
    assert json.loads((tmp_path / "r.json").read_text()) == {"a": {"value": 3}, "b": {"value": 2}}
