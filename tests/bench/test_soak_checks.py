"""The soak's checks pass what is right, and can each fail."""

import pytest

from perf.endurance.soak.checks import Verdict, has_words, shown_digits

SAID = {0: ["good", "morning"], 1: ["hello"]}
WARM = {"memory MB": 150, "threads": 20, "descriptors": 30, "disk kB": 4000, "files": 5}


@pytest.mark.parametrize(
    ("heard", "whole", "cut"),
    [
        (SAID, True, True),
        ({0: ["good"]}, False, True),
        ({0: ["morning"], 1: ["hello"]}, False, False),
        ({0: ["good", "morning", "morning"], 1: ["hello"]}, False, False),
        ({0: ["hello"], 1: ["good", "morning"]}, False, False),
    ],
)
def test_lost_doubled_and_misplaced_words(heard, whole, cut):
    assert (has_words(heard, SAID), has_words(heard, SAID, is_cut=True)) == (whole, cut)


def test_the_cards_digits_are_found_as_figures_and_as_words():
    shown = ["8888", "Eight,", " eight", "1-8-8-1"]
    assert shown_digits(["[PCI].", "$25", "March 3rd", "weight", *shown]) == shown


@pytest.mark.parametrize(
    ("last", "failed"),
    [
        ({"memory MB": 160}, []),
        ({"memory MB": 175}, ["memory"]),
        ({"descriptors": 40}, ["descriptors"]),
        ({"disk kB": 11_000}, ["disk"]),
        ({"files": 10}, ["disk"]),
    ],
)
def test_growth_after_the_warm_up(last, failed):
    verdict = Verdict()
    cold = dict.fromkeys(WARM, 1)
    verdict.check_growth([{"a": each} for each in (cold, *[WARM] * 4, WARM | last)], {})
    assert list(verdict.failures) == failed
    assert list(verdict.lines())[-1] == ("FAILED" if failed else "PASSED")


@pytest.mark.parametrize(("last", "failed"), [(150, []), (175, ["memory"])])
def test_a_restarted_server_may_grow_as_large_as_its_warm_twin(last, failed):
    verdict = Verdict()
    rounds = [{"a": WARM, "b": WARM | {"memory MB": size}} for size in (100, 100, last)]
    verdict.check_growth(rounds, {"b": "a"})
    assert list(verdict.failures) == failed
