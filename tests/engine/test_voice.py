import numpy as np
import pytest

from tests.support.audio import read
from tritone.engine.errors import SetupError
from tritone.engine.voice import WINDOW, Silero, VoiceDetector
from tritone.node.prepare import fetch_voice_detector, prepare_voice_detector

CLIP = read()
WINDOWS = CLIP[: len(CLIP) // WINDOW * WINDOW].reshape(-1, WINDOW)


def judge(graph, runs):
    detector = VoiceDetector(Silero(graph))
    return [speech for windows in runs for speech in detector.judge(windows)]


def test_the_rebuilt_graph_judges_as_the_published_one():
    expected = judge(fetch_voice_detector(), [WINDOWS])
    assert min(expected) < 0.1 < 0.9 < max(expected)
    np.testing.assert_allclose(judge(prepare_voice_detector(None), [WINDOWS]), expected, atol=1e-4)


@pytest.mark.parametrize("size", [1, 2, 5, 13, 40])
def test_a_window_is_judged_alike_in_a_call_of_any_size(size):
    graph = prepare_voice_detector(None)
    runs = np.split(WINDOWS, range(size, len(WINDOWS), size))
    assert judge(graph, runs) == judge(graph, [WINDOWS])


def test_a_local_copy_is_taken_and_another_file_is_refused(tmp_path):
    copy = tmp_path / "silero.onnx"
    copy.write_bytes(fetch_voice_detector().read_bytes())
    assert prepare_voice_detector(copy) == prepare_voice_detector(None)
    copy.write_text("not a graph")
    with pytest.raises(SetupError, match="it is not Silero's"):
        prepare_voice_detector(copy)
