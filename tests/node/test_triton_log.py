import subprocess

import pytest

from tritone.node.layout import LOG_PREFIX
from tritone.node.process.triton_log import TritonLog


def test_only_the_stages_own_warnings_of_the_start_are_shown_and_each_once(capsys):
    warning = f"{LOG_PREFIX}A network runs without CUDA graphs"
    said = "\n".join([warning, "[W:onnxruntime:Default] ScatterND", warning])
    with subprocess.Popen(["echo", said], stdout=subprocess.PIPE) as triton:
        log = TritonLog(triton)
        log.first_error()  # which reads to the end
    assert not capsys.readouterr().err
    log.show_from_now()
    assert capsys.readouterr().err == f"{warning}\n"


@pytest.mark.parametrize(("number", "has_crashed"), [(6, True), (11, True), (15, False)])
def test_a_crash_is_known_from_tritons_first_word_of_it(number, has_crashed):
    said = f"Signal ({number}) received.\n 0# 0x00005567E1AA752D in tritonserver"
    with subprocess.Popen(["echo", said], stdout=subprocess.PIPE) as triton:
        (log := TritonLog(triton)).first_error()
    assert log.has_crashed == has_crashed
