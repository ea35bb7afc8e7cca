import numpy as np
import pytest

from tests.support.audio import read
from tritone.engine.audio.vad import WINDOW, Silero, Vad
from tritone.engine.errors import SetupError
from tritone.node.models.prepare import fetch_vad, prepare_vad

CLIP = read()
WINDOWS = CLIP[: len(CLIP) // WINDOW * WINDOW].reshape(-1, WINDOW)


def speech_probabilities(graph, runs):
    detector = Vad(Silero(graph))
    return [speech for windows in runs for speech in detector.speech_probabilities(windows)]


def test_the_rebuilt_graph_judges_as_the_published_one():
    expected = speech_probabilities(fetch_vad(), [WINDOWS])
    assert min(expected) < 0.1 < 0.9 < max(expected)
    np.testing.assert_allclose(
        speech_probabilities(prepare_vad(None), [WINDOWS]), expected, atol=1e-4
    )


@pytest.mark.parametrize("size", [1, 2, 5, 13, 40])
def test_a_window_is_judged_alike_in_a_call_of_any_size(size):
    graph = prepare_vad(None)
    runs = np.split(WINDOWS, range(size, len(WINDOWS), size))
    assert speech_probabilities(graph, runs) == speech_probabilities(graph, [WINDOWS])


def test_a_local_copy_is_taken_and_another_file_is_refused(tmp_path):
    copy = tmp_path / "silero.onnx"
    copy.write_bytes(fetch_vad().read_bytes())
    assert prepare_vad(copy) == prepare_vad(None)
    copy.write_text("not a graph")
    with pytest.raises(SetupError, match="it is not Silero's"):
        prepare_vad(copy)
