"""Speaker labels and redaction on a real server, in every dialect that has them."""

import base64
import json
import re

import httpx
import numpy as np
import openai
import pytest
from click.testing import CliRunner
from deepgram import AsyncDeepgramClient, DeepgramClient
from openai.types.audio import TranscriptionDiarized
from websockets.asyncio.client import connect

from tests.e2e.calls import call, finals_of, words
from tests.e2e.foreign import deepgram_environment, pieces, wav_of
from tests.support.audio import CLIP, CLIP_TEXT, RATE, pcm16, plain, silence
from tests.support.servers import MODELS, TINY, Gateway, Serve, run_example
from tests.support.speakers import conversation, voice, write_speaker_model
from tests.support.triton import infer
from tritone.cli import main
from tritone_common.audio.files import read_audio

SPOKEN = plain(CLIP_TEXT)
TALK = conversation(1, 0)
CALL_FILE = CLIP.with_name("call.ogg")
CALL = read_audio(CALL_FILE)  # its card is 4012 8888 8888 1881


@pytest.fixture(scope="module")
def labelling(tmp_path_factory):
    """Its finals come from a second pass."""
    model = write_speaker_model(tmp_path_factory.mktemp("speakers") / "voices.onnx")
    flags = [f"--model={MODELS / 'zipformer'}", f"--final-model={TINY}", "--language=en"]
    with Serve(*flags, f"--speaker-model={model}") as running:
        yield running


def turns(parts):
    """Each speaker's words, from pairs of a speaker and some text."""
    said = {}
    for speaker, text in parts:
        said.setdefault(speaker, []).extend(plain(text))
    return said


def is_clip(said):
    return said[0] == "hello" and said[-2:] == SPOKEN[-2:] and abs(len(said) - len(SPOKEN)) <= 1


def check_turns(parts, names=(0, 1)):
    said = turns(parts)
    assert tuple(said) == names and all(map(is_clip, said.values())), said


@pytest.mark.parametrize("options", [{"endpoint_ms": 3000}, {"recording": True}])
async def test_a_final_is_split_where_the_speaker_changes(labelling, options):
    first, second = await finals_of(labelling, TALK, speakers=True, **options)
    check_turns((each["speaker"], each["text"]) for each in (first, second))
    assert (first["segment"], first["reason"], second["segment"]) == (0, "speaker", 1)
    assert {word["speaker"] for word in second["words"]} == {1}
    assert "windows" not in first


async def test_streams_that_do_not_ask_get_no_labels_and_a_cap_holds(labelling, server):
    assert "speaker" not in json.dumps(await finals_of(labelling, TALK, recording=True))
    capped = await finals_of(labelling, TALK, recording=True, max_speakers=1)
    assert [each["speaker"] for each in capped] == [0]
    async with call(server, speakers=True) as caller:
        assert caller.events[0]["unsupported"] == ["speakers"]


def test_min_speakers_reaches_the_labels_from_the_command_line(labelling):
    asked = ["transcribe", str(CLIP), f"--server={labelling.url}", "--min-speakers=2"]
    result = CliRunner().invoke(main, asked)
    assert set(re.findall(r"speaker (\d)", result.stdout)) == {"0", "1"}
    assert "Warning" not in result.stderr
    assert "at most max_speakers" in CliRunner().invoke(main, [*asked, "--max-speakers=1"]).stderr


async def test_labels_survive_the_loss_of_the_sequence(labelling):
    async with call(labelling, speakers=True, idle_ms=0) as caller:
        await caller.say(np.concatenate([voice(1), voice(0)[: 5 * RATE]]))
        await caller.next("final", 3)
        labelling.stubs("asr_recognizer")[0].kill()
        await caller.say(np.concatenate([voice(0)[5 * RATE :], voice(1)]))
        finals = await caller.end()
    assert [each["speaker"] for each in finals] == [0, 0, 1, 1, 0, 0]
    assert "stream resumed" in labelling.log


async def test_an_eager_final_is_read_by_the_final_model(labelling):
    async with call(labelling, eager_ms=200, endpoint_ms=3000, idle_ms=0) as caller:
        await caller.say(voice(0)[: int(3.7 * RATE)], packet=0.1, speed=1)
        eager = await caller.next("eager_final")
        [final] = await caller.end()
    assert words([final]) == words(caller.of("eager_final")[-1:]) == SPOKEN[:6]
    assert words([eager])[0] == "hello"


def test_tritons_own_callers_get_labels_and_carry_them_in_resume(labelling):
    _, result = infer(labelling.grpc, "offline_asr", TALK, parameters={"speakers": True})
    check_turns((each["speaker"], each["text"]) for each in result["events"])

    def sequence(number, **parameters):
        flags = {"sequence_id": 7, "sequence_start": True, "sequence_end": True}
        parameters |= {"speakers": True, "endpoint_ms": 3000}
        return infer(
            labelling.grpc, "streaming_asr", voice(number), parameters=parameters, **flags
        )[1]

    resumed = sequence(0, resume=json.dumps(sequence(1)["resume"]))
    assert {each["speaker"] for each in resumed["events"]} == {1}


def test_openais_diarized_json_with_a_named_speaker(labelling):
    client = openai.OpenAI(base_url=f"{labelling.url}/v1", api_key="any", max_retries=0)
    clip = "data:audio/wav;base64," + base64.b64encode(wav_of(voice(0))).decode()
    asked = {
        "model": "gpt-4o-transcribe-diarize",
        "file": wav_of(TALK),
        "chunking_strategy": "auto",
    }
    asked["response_format"] = "diarized_json"
    named = {"known_speaker_names": ["agent"], "known_speaker_references": [clip]}

    raw = client.audio.transcriptions.with_raw_response.create(**asked, **named, temperature=0.5)
    answer = TranscriptionDiarized.model_validate_json(raw.content)
    check_turns(((each.speaker, each.text) for each in answer.segments), ("A", "agent"))
    assert raw.headers["Tritone-Unsupported"] == "temperature"

    events = list(client.audio.transcriptions.create(**asked, stream=True))
    segments = [each for each in events if each.type == "transcript.text.segment"]
    check_turns(((each.speaker, each.text) for each in segments), ("A", "B"))
    assert events[0].segment_id == segments[0].id

    quiet = "data:audio/wav;base64," + base64.b64encode(wav_of(silence(3))).decode()
    for bad, cause in [
        (quiet, "no words"),
        ("data:audio/wav;base64,AAAA", "not audio"),
        ("x", "data URL"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            client.audio.transcriptions.create(
                **asked, **named | {"known_speaker_references": [bad]}
            )


async def test_deepgrams_diarize(labelling):
    listen = AsyncDeepgramClient(
        api_key="any", environment=deepgram_environment(labelling)
    ).listen.v1
    asked = {"model": "nova-3", "diarize": True}
    answer = await listen.media.transcribe_file(
        request=wav_of(TALK), **asked, utterances=True, paragraphs=True, topics=True
    )
    [best] = answer.results.channels[0].alternatives
    check_turns((each.speaker, each.word) for each in best.words)
    check_turns((each.speaker, each.transcript) for each in answer.results.utterances)
    check_turns((p.speaker, s.text) for p in best.paragraphs.paragraphs for s in p.sentences)
    assert [each["parameter"] for each in answer.metadata.warnings] == ["topics"]

    async with listen.connect(**asked, encoding="linear16", sample_rate=RATE) as socket:
        await socket.send_media(pcm16(TALK))
        await socket.send_close_stream()
        results = [each.channel.alternatives[0] async for each in socket if each.type == "Results"]
    check_turns((word.speaker, word.word) for each in results for word in each.words)


def test_the_meeting_example(labelling, tmp_path):
    (tmp_path / "talk.wav").write_bytes(wav_of(TALK))
    said = run_example(
        "meeting_subtitles.py", tmp_path / "talk.wav", tmp_path / "a.vtt", labelling.url
    )
    assert re.fullmatch(r"Speaker 0 talked for \d s\nSpeaker 1 talked for \d s\n", said)
    cues = re.findall(r"<v speaker (\d)>(.*?)\n\n", (tmp_path / "a.vtt").read_text(), re.DOTALL)
    check_turns(cues, ("0", "1"))


def test_a_folder_is_transcribed_once_and_the_bench_scores_its_speakers(labelling, tmp_path):
    talks, out = tmp_path / "talks", tmp_path / "out"
    (talks / "older").mkdir(parents=True)
    (talks / "a.wav").write_bytes(wav_of(TALK))
    (talks / "a.rttm").write_text("SPEAKER a 1 0 7.2 - - x\nSPEAKER a 1 7.2 7.2 - - y\n")
    (talks / "older/a.flac").write_bytes(CLIP.read_bytes()[:-9000])

    def run(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments), f"--server={labelling.url}"])

    transcribe = ["transcribe", talks, "--speakers", "--skip-existing", "-o", out]
    assert "truncated" in run(*transcribe).stderr
    check_turns(re.findall(r"\[speaker (\d)\](.*)", (out / "a.txt").read_text()), ("0", "1"))
    (talks / "older/a.flac").write_bytes(CLIP.read_bytes())
    again = run(*transcribe)
    assert (again.exit_code, again.stderr.count("Wrote")) == (0, 1)
    assert [path.name for path in (out / "older").iterdir()] == ["a.txt"]
    assert "Skipping 2 of 2" in run(*transcribe).stderr

    assert run("bench", talks, "--json", tmp_path / "report.json").exit_code == 0
    scored = json.loads((tmp_path / "report.json").read_text())["files"]["speakers"]
    assert scored["wrong_words"] == 0 and scored["words"] > 30 and scored["der_percent"] < 30


def check_masked(texts):
    """Only the card's first group may show, and it has neither an eight nor a second one."""
    shown = " ".join(texts)
    assert "[PCI]" in shown and not re.search(r"8|eight|\bate\b", shown, re.IGNORECASE), shown
    assert re.search(r"25|twenty.five", shown) and "March" in shown, shown


def texts_in(message):
    if isinstance(message, dict):
        kept = {"text", "transcript", "word", "punctuated_word", "piece"}
        own = [value for name, value in message.items() if name in kept]
        return own + texts_in(list(message.values()))
    return (
        [text for each in message for text in texts_in(each)] if isinstance(message, list) else []
    )


async def test_a_card_read_in_several_segments_shows_in_no_event(server, labelling):
    async with call(server, redact=["pci"], tokens=True, language="en") as caller:
        await caller.say(CALL, packet=0.25, speed=4)
        await caller.end()
    check_masked(texts_in(caller.events))
    check_masked([final["text"] for final in await finals_of(labelling, CALL, redact=["pci"])])
    async with call(server, redact=["pci"], language="de") as caller:
        assert "only English and Mandarin" in caller.events[0]["message"]


@pytest.mark.parametrize("model", ["offline_asr", "streaming_asr"])
def test_nor_in_tritons_transcripts(server, model):
    flags = {"sequence_id": 8, "sequence_start": True, "sequence_end": True}
    transcripts, result = infer(
        *(server.grpc, model, CALL),
        parameters={"redact": '["pci"]', "tokens": True, "language": "en"},
        **flags if model == "streaming_asr" else {},
    )
    check_masked(transcripts + texts_in(result))


async def test_nor_in_the_other_dialects(server):
    media = DeepgramClient(api_key="any", environment=deepgram_environment(server)).listen.v1.media
    answer = media.transcribe_file(
        request=CALL_FILE.read_bytes(), redact="pci", language="en", utterances=True
    )
    check_masked(texts_in(answer.dict()))

    form = {"redact": "pci", "response_format": "srt", "language": "en"}
    url, file = f"{server.url}/v1/audio/transcriptions", {"file": CALL_FILE.read_bytes()}
    subtitles = httpx.post(url, data=form, files=file, trust_env=False, timeout=90).text
    check_masked(line for line in subtitles.splitlines() if not re.fullmatch(r"\d+|.*-->.*", line))

    with Gateway(f"--triton={server.grpc}", "--redact=pci", "--language=en") as gateway:
        async with connect(gateway.ws_url, proxy=None) as sherpa:
            for frame in [*pieces(CALL.tobytes(), 64_000), "Done"]:
                await sherpa.send(frame)
            results = [json.loads(frame) async for frame in sherpa]
    check_masked(text for each in results for text in [each["text"], *each["tokens"]])


def test_the_call_centre_example(server):
    lines = [line[8:] for line in run_example("call_centre.py", CALL_FILE, server.url).splitlines()]
    check_masked(lines)
    assert lines[0].startswith("Agent: Good morning") and re.match(r"Caller: .* \$25 on", lines[1])


async def test_a_bank_call(server, speech):
    samples = read_audio(speech / "cases/call.wav")
    said = " ".join(words(await finals_of(server, samples, redact=["pci"], language="en")))
    card = re.search("card number please (.*) is that a debit", said)
    assert card and "pci" in card[1] and not re.search(r"\d|three|six", card[1]), said
    assert re.search("march (3rd|third)", said) and re.search("refund (25|twenty)", said)
