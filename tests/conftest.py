import os
import signal
from pathlib import Path

import pytest

from tests.support.servers import Serve, free_ports

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
