import os
import signal
from pathlib import Path

import pytest

from tests.support.servers import Serve, free_ports

# Files, and single tests, that would take `make test` over five minutes on two cores.
THOROUGH = """
    e2e/test_right_words.py e2e/test_funasr_models.py e2e/test_edges.py e2e/test_models.py
    e2e/test_released.py e2e/test_transducer.py e2e/test_bench.py e2e/test_node.py
    e2e/test_scaling.py e2e/web/
    engine/test_whisper_tail.py engine/test_transducer_preparation.py
    test_every_format_gives_the_same_words test_gateways_share_nodes test_the_only_node_gives
    test_every_build_reads_the_clip test_int8_stays_near
    e2e/test_conversations.py e2e/test_ending.py test_a_stored_repository_says
    test_whisper_runs_out_in_the_middle
""".split()  # noqa: SIM905
# Those that would bring CI near half an hour on a processor without VNNI.
SLOW = """
    test_no_model_goes_on_counting test_a_kill_in_mid_call test_a_second_pass_has_the_same_context
    test_the_detector_does_not_fall_deaf test_no_clip_is_lost_in_a_file test_a_thousand_calls
""".split()  # noqa: SIM905


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(name in item.nodeid for name in THOROUGH):
            item.add_marker(pytest.mark.thorough)
        if any(name in item.nodeid for name in SLOW) and not os.environ.get("TRITONE_TEST_SLOW"):
            item.add_marker(pytest.mark.skip("set TRITONE_TEST_SLOW=1"))


def pytest_runtest_setup():
    """Commands under test would inherit ignored signals.

    A shell's background job ignores Ctrl-C, and a command that ran in this process ignores both.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@pytest.fixture(scope="session")
def server():
    """One `tritone serve` with Whisper tiny, for every test that leaves it as it found it."""
    aliases = ["streaming_wenet", "attention_rescoring", "sensevoice", "infer_bls"]
    agents = ["--wyoming-port", *free_ports(1), "--turn-model=smart-turn"]
    with Serve(*(f"--alias={name}" for name in aliases), *agents) as running:
        yield running


@pytest.fixture(scope="session")
def speech():
    """A folder of recorded speech: en/, zh/, other/ and nonspeech/, each with a manifest.jsonl."""
    folder = os.environ.get("TRITONE_TEST_SPEECH")
    if not folder:
        pytest.skip("needs recorded speech: set TRITONE_TEST_SPEECH (see docs/development.md)")
    return Path(folder)
