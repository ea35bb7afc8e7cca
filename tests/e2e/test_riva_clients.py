"""The `nvidia-riva-client` package against a real server."""

import queue
import re
import subprocess

import grpc
import numpy as np
import pytest

from tests.e2e.foreign import wav_of
from tests.e2e.test_conversations import CALL, TALK, check_masked, check_turns
from tests.support.audio import CLIP, CLIP_SENTENCES, CLIP_TEXT, RATE, pcm16, plain, read
from tests.support.riva import opening, request, results_in, riva_client, transcripts
from tests.support.servers import Gateway, Serve, wait_until
from tests.support.speakers import write_speaker_model

pytestmark = pytest.mark.thorough

SPOKEN = plain(CLIP_TEXT)


def address_of(gateway):
    return re.search(r'"listening for Riva", "url": "grpcs?://([^"]+)"', gateway.log)[1]


@pytest.fixture(scope="module")
def riva():
    return riva_client()


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    model = write_speaker_model(tmp_path_factory.mktemp("speakers") / "voices.onnx")
    with Serve("--riva-port=0", "--workers=2", f"--speaker-model={model}") as running:
        yield running


@pytest.fixture
def asr(riva, serving):
    return riva.ASRService(riva.Auth(uri=address_of(serving)))


def test_a_file_as_rivas_script_sends_it(riva, asr, capsys):
    config = riva.RecognitionConfig(
        language_code="en-US", enable_automatic_punctuation=True, enable_word_time_offsets=True
    )
    riva.print_offline(response := asr.offline_recognize(CLIP.read_bytes(), config))
    assert f"Final transcript: {CLIP_TEXT}\n" in capsys.readouterr().out
    words = [word for each in response.results for word in each.alternatives[0].words]
    times = [time for word in words for time in (word.start_time, word.end_time)]
    assert [word.word for word in words] == CLIP_TEXT.split()
    assert times == sorted(times) and 6_000 < times[-1] <= len(read()) / RATE * 1000


def test_a_stream_as_rivas_script_sends_it(riva, asr, tmp_path):
    (file := tmp_path / "clip.wav").write_bytes(wav_of(read()))
    config = riva.StreamingRecognitionConfig(config={"language_code": "en-US"})
    riva.add_audio_file_specs_to_config(config, file)
    finals = []
    for stop_history in 320, 3_000:
        riva.add_endpoint_parameters_to_config(config, -1, -1, stop_history, -1, -1, -1)
        with riva.AudioChunkFileIterator(file, 1_600) as chunks:
            finals.append(transcripts(results_in(asr.streaming_response_generator(chunks, config))))
    assert len(finals[0]) > 1 == len(finals[1])
    assert plain("".join(finals[0]))[-15:] == SPOKEN[-15:]
    assert finals[1][0].lower().split() == SPOKEN  # with no punctuation


def test_partials_and_force_eou(asr):
    requests, samples = queue.SimpleQueue(), read()
    call = asr.stub.StreamingRecognize(iter(requests.get, None))
    results = (response.results[0] for response in call)
    stops = {"stop_history": 9_000}
    requests.put(opening(interim_results=True, language_code="en", endpointing_config=stops))
    requests.put(request(audio_content=pcm16(samples[: 2 * RATE])))
    partial = next(each for each in results if each.alternatives[0].transcript)
    assert not partial.is_final and 0 < partial.audio_processed <= 2
    for part, sentence in zip(np.split(samples[2 * RATE :], [24_000]), CLIP_SENTENCES, strict=True):
        requests.put(request(audio_content=pcm16(part), runtime_config={"force_eou": "true"}))
        final = next(each for each in results if each.is_final)
        assert plain(final.alternatives[0].transcript) == plain(sentence)
    requests.put(None)
    assert not list(results) and call.code() == grpc.StatusCode.OK


def test_boosting(riva, asr):
    config = riva.RecognitionConfig(language_code="en-US")
    riva.add_word_boosting_to_config(config, ["Synthetik"], 40)
    assert "Synthetik" in "".join(
        transcripts(asr.offline_recognize(wav_of(read()), config).results)
    )


def test_speakers(riva, asr):
    config = riva.RecognitionConfig(language_code="en-US")
    riva.add_speaker_diarization_to_config(config, True, 2)
    results = asr.offline_recognize(wav_of(TALK), config).results
    words = [word for each in results for word in each.alternatives[0].words]
    check_turns([(word.speaker_tag, word.word) for word in words], names=(1, 2))


def test_channels_and_a_bad_file(riva, asr):
    stereo = wav_of(np.stack([0 * read(), read()], axis=1))
    config = riva.RecognitionConfig(enable_separate_recognition_per_channel=True)
    results = asr.offline_recognize(stereo, config).results
    assert {each.channel_tag for each in results} == {2}
    assert plain("".join(transcripts(results))) == SPOKEN
    refused = asr.offline_recognize(b"this is no audio at all", config, future=True)
    assert refused.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "known format" in refused.details()


def test_the_models_and_every_worker(riva, asr, serving):
    asked = riva.proto.riva_asr_pb2.RivaSpeechRecognitionConfigRequest()
    models = asr.stub.GetRivaSpeechRecognitionConfig(asked).model_config
    assert [each.parameters["type"] for each in models] == ["online", "offline"]
    assert "en" in models[0].parameters["language_code"].split(",")
    port = int(address_of(serving).rpartition(":")[2])
    listening = [
        process
        for process in serving.tree
        if any(e.laddr.port == port and e.status == "LISTEN" for e in process.net_connections())
    ]
    assert len(listening) == 2


def test_tls_keys_masks_and_a_shutdown(riva, serving, tmp_path):
    pem = tmp_path / "both.pem"
    made = "req -x509 -newkey rsa:2048 -nodes -subj /CN=riva -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *made.split(), "-keyout", pem, "-out", pem], check=True)
    flags = ["--riva-port=0", f"--tls-cert={pem}", "--api-key=secret", "--redact=pci"]
    with Gateway(f"--triton={serving.grpc}", *flags) as gateway:

        def client(key, cert=pem):
            keys = [["authorization", f"Bearer {key}"]]
            return riva.ASRService(riva.Auth(cert, uri=address_of(gateway), metadata_args=keys))

        config, asr = riva.RecognitionConfig(enable_word_time_offsets=True), client("secret")
        codes = [
            each.offline_recognize(b"", config, future=True).code().name
            for each in (client("wrong"), client("secret", cert=None))
        ]
        assert codes == ["UNAUTHENTICATED", "UNAVAILABLE"]
        bests = [e.alternatives[0] for e in asr.offline_recognize(wav_of(CALL), config).results]
        check_masked([e.transcript for e in bests] + [w.word for e in bests for w in e.words])

        requests = queue.SimpleQueue()
        requests.put(opening(language_code="en", endpointing_config={"stop_history": 9_000}))
        requests.put(request(audio_content=pcm16(read())))
        metadata = asr.auth.get_auth_metadata()
        call = asr.stub.StreamingRecognize(iter(requests.get, None), metadata=metadata)
        wait_until(lambda: '"dialect": "riva"' in gateway.log, 60, "the stream")
        gateway.process.terminate()
        assert plain(*transcripts(next(call).results)) == SPOKEN
        assert call.code() == grpc.StatusCode.UNAVAILABLE and "shutting_down" in call.details()
        requests.put(None)
        assert gateway.process.wait(60) == 0
    assert all(line.startswith(("{", "Ready on")) for line in gateway.log.splitlines())
    assert "secret" not in gateway.log and "traceback" not in gateway.log
