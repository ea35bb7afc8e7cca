"""Files, from dropping them to their exports."""

import signal

from playwright.sync_api import expect

from tests.client.recordings import HEADERLESS
from tests.e2e.calls import PATIENCE
from tests.e2e.web.pages import (
    FIREFOX,
    add_files,
    assert_all_is_freed,
    assert_click_plays,
    download,
    ended,
    export,
    press,
    titles,
    transcribe,
    wav,
    wav_header,
    words_of,
)
from tests.support.audio import CLIP, CLIP_TEXT, pcm16, plain, read, silence
from tests.support.servers import wait_until
from tritone_client import Client, to_srt, to_vtt

MOST_UNSENT = """() => {
  const { send } = WebSocket.prototype;
  const unsent = [];
  return new Promise((resolve) => {
    WebSocket.prototype.send = function (data) {
      send.call(this, data);
      if (unsent.push(this.bufferedAmount) === 20) resolve(Math.max(...unsent));
    };
  });
}"""


def drop(page, file):
    if FIREFOX:  # its driver cannot drag one in
        page.set_input_files("#files", file)
        return
    devtools = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(file)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 5, "y": 5, "data": dragged})


def test_a_file_without_a_header_is_read_by_its_name(page, tmp_path):
    (file := tmp_path / "call.ULAW").write_bytes(HEADERLESS["ulaw"](read()))
    drop(page, file)
    assert words_of(ended(page)) == plain(CLIP_TEXT)


def test_a_dropped_file_is_transcribed_played_and_exported(page, server):
    page.select_option("[name=language]", "en")
    page.get_by_label("Hotwords").fill("Tritone\nNew York, \n")
    page.reload()  # the settings are remembered
    drop(page, CLIP)

    card = ended(page)
    expect(page.locator("#drop")).to_be_hidden()
    assert words_of(card) == plain(CLIP_TEXT)
    [settings] = page.evaluate("seen.starts")
    assert settings["language"] == "en"
    assert [each["phrase"] for each in settings["hotwords"]] == ["Tritone", "New York"]
    assert_click_plays(card, "screen")

    names = [download(card, label).suggested_filename for label in ("Text", "SRT", "VTT")]
    assert names == ["hello.txt", "hello.srt", "hello.vtt"]
    assert plain(export(card, "Text")) == plain(CLIP_TEXT)
    heard = Client(server.url).transcribe(CLIP, language="en", hotwords=["Tritone", "New York"])
    assert export(card, "SRT") == to_srt(heard.finals)
    assert export(card, "VTT") == to_vtt(heard.finals)
    assert_all_is_freed(page, server)


def test_a_huge_file_is_not_read_into_memory_and_can_be_cancelled(page, server, tmp_path):
    huge = tmp_path / "huge.wav"
    with huge.open("wb") as file:
        file.write(wav_header(2**31) + pcm16(read()))
        file.truncate(44 + 2**31)  # 18 hours, and next to no disk
    with page.expect_worker() as started:
        page.set_input_files("#files", huge)
    if not FIREFOX:  # its driver cannot run a script in a worker
        assert started.value.evaluate(MOST_UNSENT) <= 2**21
    expect(page.locator(".finals")).to_contain_text("speaking")

    press(page, "Remove")
    expect(page.locator("#welcome")).to_be_visible()
    assert_all_is_freed(page, server)


def test_each_file_keeps_the_settings_that_it_was_added_with(page, gateway):
    with gateway:
        page.goto(gateway.url)
        page.select_option("[name=language]", "en")
        gateway.process.send_signal(signal.SIGSTOP)  # so that all three are still waiting
        add_files(page, dict.fromkeys(["one.flac", "two.flac"], CLIP.read_bytes()))
        page.select_option("[name=language]", "zh-CN")
        add_files(page, {"three.wav": wav(silence(0.1))})
        expect(page.locator(".status").nth(1)).to_have_text("Waiting")
        gateway.process.send_signal(signal.SIGCONT)
        ended(page, 2)
    assert [each["language"] for each in page.evaluate("seen.starts")] == ["en", "en", "zh-CN"]
    assert words_of(ended(page, 1)) == plain(CLIP_TEXT)


def test_a_truncated_file_is_incomplete_however_often_it_is_retried(page):
    for name, whole in {"cut.flac": CLIP.read_bytes(), "cut.wav": wav(read())}.items():
        card = transcribe(page, name, whole[: len(whole) // 2])
        expect(card.locator(".status")).to_have_text("Incomplete")
        expect(card).to_contain_text("The file is truncated")
        assert (words := words_of(card))[:4] == plain(CLIP_TEXT)[:4]
    for _ in range(2):
        press(card, "Retry with current settings")
        assert words_of(ended(page, 1)) == words
    assert len(page.evaluate("seen.starts")) == 4
    assert titles(page) == ["cut.flac", "cut.wav"]
    expect(card.get_by_role("button", name="Retry")).to_be_visible()


def test_a_file_that_is_no_audio_says_so_and_offers_no_retry(page):
    expect(transcribe(page, "empty.wav", b"")).to_contain_text("The file is empty.")
    expect(transcribe(page, "notes.txt", b"not audio " * 99)).to_contain_text("not audio in a")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_a_file_that_was_deleted_while_it_waited_says_so(page, proxy, tmp_path):
    (file := tmp_path / "gone.flac").write_bytes(CLIP.read_bytes())
    with proxy.down():
        page.set_input_files("#files", file)
        card = ended(page)
        file.unlink()
    expect(card).to_contain_text("It may have been moved, changed or deleted.")
    expect(card.get_by_role("button", name="Retry")).to_be_hidden()


def test_a_time_plays_even_while_text_is_selected(page):
    card = transcribe(page)
    card.locator(".finals p").select_text()
    card.locator(".time").click()
    wait_until(lambda: page.evaluate("seen.players[0].played.length"), PATIENCE, "playback")
