"""The controls for what a server offers: models, languages, speakers, translation, hotwords."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.e2e.calls import PATIENCE
from tests.e2e.web.pages import (
    MARKUP,
    add_files,
    choices,
    done,
    ended,
    export,
    press,
    record_until,
    titles,
    transcribe,
    wav,
    words_of,
)
from tests.support.audio import CLIP, CLIP_TEXT, plain
from tests.support.servers import MODELS, TINY, Serve, wait_until
from tests.support.speakers import conversation, write_speaker_model


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    voices = write_speaker_model(tmp_path_factory.mktemp("speakers") / "voices.onnx")
    extra = f"--extra-model=zipformer={MODELS / 'zipformer'}"
    with Serve(extra, f"--speaker-model={voices}") as running:
        yield running


def last_start(page):
    return page.evaluate("seen.starts.at(-1)")


def test_only_what_the_server_has_is_offered(page):
    page.evaluate("""localStorage["tritone-settings"] = '["yue", "Tritone", true]'""")
    page.reload()  # with what an earlier release remembered
    languages = choices(page, "language")
    assert {"Bashkir", "Chinese (Traditional)", "Javanese", "Tibetan"} < set(languages)
    assert "Cantonese" not in languages
    assert all(name[0].isupper() and len(name) > 2 for name in languages)
    expect(page.get_by_label("Model")).to_be_hidden()
    expect(page.get_by_label("Label speakers")).to_be_hidden()
    expect(page.get_by_label("Noise removal")).to_have_value("browser")
    assert words_of(transcribe(page)) == plain(CLIP_TEXT)
    assert last_start(page)["hotwords"][0]["phrase"] == "Tritone"


def test_a_model_brings_its_own_controls(page, full):
    page.goto(full.url)
    assert choices(page, "model") == [TINY, "zipformer"]
    page.select_option("[name=language]", "de")
    page.get_by_label("Translate into English").check()
    page.select_option("[name=model]", "zipformer")
    expect(page.locator("[name=language]")).to_be_hidden()
    expect(page.get_by_label("Translate into English")).to_be_hidden()
    card = transcribe(page)
    expect(card.locator(".status")).to_contain_text("zipformer")
    expect(card.locator(".note")).to_be_empty()

    page.select_option("[name=model]", TINY)
    expect(transcribe(page).locator(".status")).to_contain_text("Translated")
    asked = [
        (each["model"], each["task"], each["language"]) for each in page.evaluate("seen.starts")
    ]
    assert asked == [("zipformer", "transcribe", None), (TINY, "translate", "de")]


def test_two_tabs_keep_each_others_changes(page, server):
    other = page.context.new_page()
    other.goto(server.url)
    other.evaluate("onstorage = null")  # as if it had not yet heard of the change
    page.get_by_label("Cards").check()
    page.get_by_label("Hotwords").fill("Tritone")
    wait_until(lambda: "Tritone" in other.evaluate("JSON.stringify(localStorage)"), PATIENCE, "it")
    other.select_option("[name=language]", "en")
    expect(page.locator("[name=language]")).to_have_value("en")
    page.reload()
    expect(page.get_by_label("Cards")).to_be_checked()
    expect(page.get_by_label("Hotwords")).to_have_value("Tritone")
    expect(page.locator("[name=language]")).to_have_value("en")


def test_a_long_hotword_is_told_beside_its_field_until_it_is_mended(page):
    field, problem = page.get_by_label("Hotwords"), page.locator("#hotwords-problem")
    field.fill("Tritone\n" + "x" * 101)
    expect(problem).to_contain_text("is too long. Each may have 100 characters.")
    page.click("#record")
    expect(field).to_be_focused()
    expect(card := transcribe(page)).to_contain_text("is too long")
    field.fill("𠮷" * 100)
    expect(problem).to_be_empty()
    press(card, "Retry with current settings")
    expect(done(page).locator(".failure")).to_be_hidden()
    assert titles(page) == ["hello.flac"]


def test_a_stated_number_of_speakers_reaches_the_exports_and_can_be_undone(page, full):
    page.goto(full.url)
    page.get_by_label("Label speakers").check()
    card = transcribe(page, "talk.wav", wav(conversation(1, 0)))
    page.get_by_label("Number of speakers").select_option("1")
    press(card, "Edit")
    press(card, "Transcribe again")
    assert set(re.findall("<v (.*?)>", export(done(page), "VTT"))) == {"Speaker 1"}
    assert (last_start(page)["min_speakers"], last_start(page)["max_speakers"]) == (1, 1)
    press(card, "Previous version")
    assert set(re.findall("<v (.*?)>", export(card, "VTT"))) == {"Speaker 1", "Speaker 2"}


def test_a_long_file_shows_progress_while_its_text_waits_for_the_speakers(page, full):
    page.goto(full.url)
    page.get_by_label("Label speakers").check()
    add_files(page, {"long.wav": wav(np.tile(conversation(0, 1), 75))})
    card = page.locator(".transcript")
    expect(card.locator(".status")).to_have_text(re.compile(r"Transcribing · [1-9]:.. of 18:00"))
    assert 1 / 18 <= card.locator("progress").evaluate("(bar) => bar.position") < 1
    expect(card.locator(".note")).to_have_text("With speaker labels, the text comes at the end.")
    assert not words_of(card)


def test_speakers_have_colours_and_names_that_reach_the_exports(page, full):
    page.goto(full.url)
    page.get_by_label("Label speakers").check()
    card = transcribe(page, "talk.wav", wav(conversation(1, 0, 1)))
    labels = card.locator(".speaker button")
    assert labels.all_text_contents() == ["Speaker 1", "Speaker 2", "Speaker 1"]
    colours = labels.evaluate_all("(all) => all.map((each) => getComputedStyle(each).color)")
    assert colours[0] == colours[2] != colours[1]

    for index, name, key in [
        (0, "Ada", "Enter"),
        (2, "No", "Escape"),
        (1, "<b>王 --> &", "Shift+Tab"),
    ]:
        labels.nth(index).click()
        page.keyboard.insert_text(name)
        page.keyboard.press(key)
    assert labels.all_text_contents() == ["Ada", "<b>王 --> &", "Ada"]
    assert re.match(r"\[Ada\] Hello.*\n\[<b>王 --> &\] Hello", export(card, "Text"), re.DOTALL)
    assert set(re.findall("<v (.*?)>", export(card, "VTT"))) == {"Ada", "&lt;b&gt;王 --&gt; &amp;"}
    assert "\n[<\u2060b>王 --\u2060> &] Hello" in export(card, "SRT")


def test_a_phone_has_room_for_everything_and_buttons_for_a_finger(page, full):
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(full.url)
    press(page, "Settings")
    page.get_by_label("Label speakers").check()
    expect(transcribe(page, MARKUP * 3, b"").locator("h2")).to_have_text(MARKUP * 3)
    press(transcribe(page, MARKUP * 3, b""), "Remove")
    transcribe(page, "cut.flac", CLIP.read_bytes()[:-9000])
    record_until(page, "Hello")
    page.click("#record")
    ended(page, 2)

    expect(page.locator("#open").get_by_text("Open file")).to_be_visible()
    for control in page.locator("button:visible, select:visible, label:visible").all():
        box = control.bounding_box()
        assert min(box["width"], box["height"]) > 43.9, control.text_content()
    for part in page.locator("html, #scroller, #dock, #settings, .exports").all():
        assert part.evaluate("(it) => it.scrollWidth <= it.clientWidth"), part
