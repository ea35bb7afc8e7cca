"""The page by keyboard, on a phone, and as axe-core judges it."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.e2e.web.pages import (
    add_files,
    dialogue,
    ended,
    press,
    record_until,
    toggle_recording,
    transcribe,
)

PHONE, SIDEWAYS = {"width": 360, "height": 640}, {"width": 667, "height": 340}


def assert_accessible(page):
    results = Axe().run(page, options={"resultTypes": ["violations"]})
    assert not results.violations_count, results.generate_report()


def test_the_main_states_pass_axe(page, proxy):
    page.emulate_media(reduced_motion="reduce")  # a colour on its way has any contrast
    assert_accessible(page)
    page.get_by_label("Cards").check()
    page.get_by_label("Open files by channel").check()
    page.select_option("[name=language]", "en")
    card = transcribe(page, "dialogue.wav", dialogue(0, 1))
    transcribe(page, "empty.wav", b"")
    press(transcribe(page, "empty.wav", b""), "Remove")
    record_until(page, "Listening")
    press(card, "Edit")
    card.get_by_role("textbox").first.fill("Changed.")
    card.locator(".speaker button").first.click()
    assert_accessible(page)

    page.select_option("[name=language]", "de")
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    with proxy.down():
        press(page, "Settings")
        expect(page.locator("#server-problem")).to_be_visible()
        assert_accessible(page)


def test_the_keyboard_has_short_ways_and_its_focus_stays_in_sight(page):
    page.set_viewport_size({"width": 1000, "height": 490})
    page.get_by_label("Open files by channel").check()
    page.focus("#open")
    card = transcribe(page, "dialogue.wav", dialogue(0, 1, 0, 1))
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(card.get_by_role("button", name="Edit")).to_be_focused()
    card.locator(".remove").focus()
    for _ in range(3):  # one line's label and time, however many lines there are
        page.keyboard.press("Tab")
    expect(page.locator("#record")).to_be_focused()

    page.evaluate("transcripts.style.paddingBottom = '100vh'")  # room to scroll all lines away
    page.evaluate("scroller.scrollTop = 200")
    card.locator(".time").last.focus()
    for label in card.locator(".speaker button").all()[-2::-1]:
        page.keyboard.press("ArrowUp")
        expect(label).to_be_focused()
        header = card.locator("header").bounding_box()
        assert label.bounding_box()["y"] >= header["y"] + header["height"] - 1

    card.locator(".remove").press("Enter")
    page.get_by_label("Dismiss").press("Enter")
    expect(page.locator("#open")).to_be_focused()


def test_captions_stay_in_sight_on_a_phone_when_the_settings_open(page):
    page.set_viewport_size(PHONE)
    add_files(page, dict.fromkeys(["one.wav", "two.wav", "three.wav"], b""))  # they fill the screen
    card = record_until(page, "Listening")
    for size, words in [(PHONE, "Hello"), (SIDEWAYS, "appear")]:
        page.set_viewport_size(size)
        press(page, "Settings")
        assert page.locator("#scroller").bounding_box()["height"] > 150
        expect(card.get_by_text(words).last).to_be_in_viewport(ratio=0.9)
        press(page, "Settings")
    toggle_recording(page)
    expect(ended(page, 3).locator(".finals span").last).to_be_in_viewport(ratio=0.9)


def test_captions_are_followed_through_changes_of_room_in_two_frames_in_a_row(page):
    page.set_viewport_size(PHONE)
    add_files(page, dict.fromkeys([f"{number}.wav" for number in range(6)], b""))
    card = record_until(page, "Hello")
    page.locator("#scroller").evaluate("""async (scroller) => {
      scroller.style.minHeight = `${scroller.clientHeight + 200}px`; // which scrolls it back
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      Object.assign(scroller.style, { minHeight: "", maxHeight: "200px" });
    }""")
    expect(card.locator(".finals").get_by_text("speaking")).to_be_in_viewport(ratio=0.9)
