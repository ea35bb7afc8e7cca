"""Redaction as a plain object. Every card number here is made up."""

import re
from dataclasses import replace

import cn2an
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Token, Word
from tritone_common.protocol.hotwords import Hotword
from tritone_common.protocol.node_protocol import NodeFinal, NodePartial, for_clients
from tritone_common.protocol.options import Options, Resume
from tritone_common.transcript.postprocessing import Postprocessor
from tritone_common.transcript.text import units


def final(text, **fields):
    words = [Word(unit.strip(), n, n + 1, 0.9) for n, unit in enumerate(units(text))]
    tokens = tuple(Token(n, unit) for n, unit in enumerate(units(text)))
    return NodeFinal(0, 0, text, 0, len(words), words=tuple(words), tokens=tokens, **fields)


def through(stage, event):
    stage.hold(event)
    [released] = stage.release()
    return released


def masked(text, classes=("pci",), **options):
    """A bar stands between two segments."""
    stage = Postprocessor(Options(redact=classes, **options))
    return " | ".join(through(stage, final(each)).text for each in text.split(" | "))


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Sure, it's 4532 0151 1283 0366.", "Sure, it's [PCI]."),
        ("It's 4532-0151-1283-0366, thanks", "It's [PCI], thanks"),
        ("4,532,015,112,830,366", "[PCI]"),
        ("FOUR FIVE THREE TWO OH ONE FIVE ONE", "[PCI]"),
        ("forty-five thirty-two, double oh, triple six", "[PCI]"),
        ("4532. | 0151. | 1283. | 0366.", "4532. | [PCI]. | [PCI]. | [PCI]."),
        ("45 | Okay. | 32 | Got it. | 01", "45 | Okay. | 32 | Got it. | [PCI]"),
        ("4532, let me turn it over, 0151", "[PCI], let me turn it over, [PCI]"),
        ("4 5 3 2 | For. | Won. | Sex.", "4 5 3 2 | [PCI]. | [PCI]. | [PCI]."),
        ("four five three to zero won five", "[PCI]"),
        ("4532 0151 1283 0366 for the account", "[PCI] for the account"),
        ("4532 0151 1283 0366 dollars", "[PCI] dollars"),
        (
            "453 and then it's 201 and then it's 511",
            "[PCI] and then it's [PCI] and then it's [PCI]",
        ),
        ("453. | Yes, go ahead please. | 201.", "453. | Yes, go ahead please. | [PCI]."),
        ("六二二,然后后面是二零二", "[PCI],然后后面是[PCI]"),
        ("The number on your credit card? | 45", "The number on your credit card? | [PCI]"),
        ("Triple four. | Triple one.", "Triple four. | [PCI]."),
        ("four, quadruple one", "[PCI]"),
        ("Four thousand. | Five.", "Four thousand. | [PCI]."),
        ("4,000. | 0566", "4,000. | [PCI]"),
        ("45.32 | 01.51", "45.32 | [PCI]"),
        ("四个八，四个六", "[PCI]"),
        ("三四五六 | 七八九零年", "三四五六 | [PCI]年"),
        ("$4,532,015,112,830,366", "$[PCI]"),
        ("4532 | 15% | 5,000", "4532 | [PCI] | [PCI]"),
        ("Your card number please? | It is 4532", "Your card number please? | It is [PCI]"),
        ("It expires in September 2027.", "It expires in [PCI]."),
        ("The security code is one two three", "The security code is [PCI]"),
        ("The CVV? | 123.", "The CVV? | [PCI]."),
        ("４５３２０１５１", "[PCI]"),
        ("这是四五三二零幺五幺。", "这是[PCI]。"),
        ("四五三二 | 好的 | 零一五一", "四五三二 | 好的 | [PCI]"),
        ("我的卡號是6222", "我的卡號是[PCI]"),
        ("六二二二领二要八八", "[PCI]"),
        ("肆伍叁贰零壹", "[PCI]"),
    ],
)
def test_card_numbers_are_masked(said, shown):
    assert masked(said) == shown


@pytest.mark.parametrize(
    "said",
    [
        "I was charged $1,249.99 on March 3rd, 2026.",
        "one thousand two hundred and forty nine dollars and ninety nine cents on March third",
        "I will refund 25 dollars and 50 cents by 3.30 p.m. on the 12th of May 2027",
        "at three thirty p m on July fourth twenty twenty six",
        "One of the two went to one more shop for one, too.",
        "Oh, I see. | Yes. | Room 204.",
        "Prices rose 12.5% in 2024, to €125,000 for 250,000 people.",
        "It was $12500000, or 12,500 US dollars, or USD 12,500, or 12,500 rupees.",
        "The total is 249.99. | Thanks, and your balance is now 1,249.99.",
        "twelve million five hundred thousand people, and twenty thousand more",
        "Jan 15, 2026 or Sept. 15th, 2026 or March 3rd, 4th and 5th, 2026",
        "The meeting is from 10:30 to 11:45.",
        "I have 25 cats and about 12 dogs and maybe some 30 fish",
        "一共是一万两千五百，人民币12500，十点三十分到十一点四十五分",
        "是，是，是，是，是，我知道了",
        "我的密码忘了，我要改一下 | 是。",
        "我在2026年3月3日付了12499.99元",
        "三月三日下午三点三十分付了一千二百四十九元九角九分，等一下",
    ],
)
def test_amounts_dates_and_prose_stay(said):
    assert masked(said, ("pci", "ssn")) == said


SENTENCE = "Thank you, my system is slow today, so please bear with me while I type all that in."


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Sure, it's $4 $5 $3 $2 $0 $1 $5 $1 $1 $2 $8 $3 $0 $366", "Sure, it's [PCI]"),
        ("I was charged $45.32 $1.51 $12.83 $3.66", "I was charged [PCI]"),
        ("$45.32. | Okay. | $1.51. | 12:30 p.m.", "$45.32. | Okay. | [PCI]. | [PCI]."),
        ("And the expiry. $0.09. $0.27.", "And the expiry. [PCI]."),
        ("The security code? | 7:39 p.m.", "The security code? | [PCI]."),
        (
            "Your PIN? Read it when you are ready. | $48.26",
            "Your PIN? Read it when you are ready. | [PCI]",
        ),
        ("When does it expire? | On September 27th.", "When does it expire? | On [PCI]."),
        ("The expiry? | It runs until May 2027.", "The expiry? | It runs until [PCI]."),
        ("The expiry? | May. | 27.", "The expiry? | [PCI]. | [PCI]."),
        ("And you're pinned. | 48", "And you're pinned. | [PCI]"),
        ("And your pen? | 48", "And your pen? | [PCI]"),
        ("The card number? | $4 or $5 or $3 please", "The card number? | [PCI] please"),
        ("The CVV? | It's for.", "The CVV? | It's [PCI]."),
        ("739 is the security code.", "[PCI] is the security code."),
        ("The card ending in 0366.", "The card ending in [PCI]."),
        ("four five three two | cero, cero | Tree.", "four five three two | [PCI] | [PCI]."),
        ("cuatro cinco tres dos cero", "[PCI]"),
        ("4532 0151 | ноль три", "[PCI] | [PCI]"),
        ("453 Mufti 201", "[PCI]"),
        (f"4532 | {SENTENCE} | 0151", f"4532 | {SENTENCE} | [PCI]"),
        (
            f"Your PIN? | {SENTENCE} {SENTENCE} {SENTENCE} | 48",
            f"Your PIN? | {SENTENCE} {SENTENCE} {SENTENCE} | [PCI]",
        ),
        ("有效期到什么时候？ | 2027年9月", "有效期到什么时候？ | [PCI]"),
    ],
)
def test_no_written_form_and_no_remark_gets_digits_past_it(said, shown):
    assert masked(said) == shown


def test_a_secret_that_is_read_back_much_later_is_masked_and_another_number_is_not():
    later = f"{SENTENCE} | " * 4
    said = masked(f"The CVV is 739. | {later}I wrote down seven three nine for room 204.")
    assert said.endswith("I wrote down [PCI] for room 204.")


@pytest.mark.parametrize(
    "said",
    [
        "I forgot my PIN. | I was charged $25 on March 3rd.",
        "I forgot my PIN. | How much was it? | $25.50.",
        "My card is blocked. | There is a $25 hold.",
        "My card expired. | I paid $40 on June 5th.",
        "It was $1,249.99. | $1,249.99? | Yes, $1,249.99.",
        "Good to hear, that is 25 dollars and 50 cents.",
    ],
)
def test_a_cue_in_passing_and_a_repeated_amount_hide_nothing(said):
    assert masked(said) == said


def test_the_talk_after_a_phone_number_stays():
    after = "Oh, thanks. | It's $25. | On the 15th. | You too."
    assert masked(f"415-555-0132 | {after}") == f"[PCI] | {after}"


@pytest.mark.parametrize(("confidence", "shown"), [(0.3, "[PCI]."), (0.9, "Sikhs.")])
def test_a_doubtful_word_in_a_masked_run_is_masked_with_it(confidence, shown):
    stage = Postprocessor(Options(redact=("pci",)))
    through(stage, final("4532 0151"))
    doubtful = replace(final("Sikhs."), words=(Word("Sikhs.", 0, 1, confidence),))
    assert through(stage, doubtful).text == shown


def test_hotwords_that_sound_like_digits_or_cues_count_as_those():
    hotwords = tuple(map(Hotword, ["Fower", "Fyve", "Thri", "Zora", "Pinn"]))
    assert masked("Fower Fyve Thri Zora Fyve", hotwords=hotwords) == "[PCI]"
    assert masked("Your Pinn? | 4826", hotwords=hotwords) == "Your Pinn? | [PCI]"
    assert masked("Zora has 2 cats", hotwords=hotwords) == "Zora has 2 cats"


def test_a_resume_point_holds_no_digit_of_a_secret_and_still_masks_it():
    before = Postprocessor(Options(redact=("pci",)))
    for text in ["The CVV is 739.", *[SENTENCE] * 4, "The PIN is 4826", *[SENTENCE] * 2]:
        through(before, final(text))
    resume = before.checkpoint(Resume())
    assert b"739" not in resume.redaction and b"4826" not in resume.redaction
    assert masked("I wrote down 739.", resume=resume) == "I wrote down [PCI]."


def test_only_the_first_date_after_its_cue_is_an_expiry():
    assert masked("It expires in May 2027. | I paid on March 3rd.").endswith("on March 3rd.")


def test_they_stay_right_after_a_card_too():
    after = "That's a 20% discount. | $25.50 by March 3rd."
    after += " | One moment, I have to look that up for you. | Room 204"
    assert masked(f"4532 0151 1283 0366 | {after}") == f"[PCI] | {after}"


@pytest.mark.parametrize(
    ("classes", "said", "shown"),
    [
        (("ssn",), "It's 078-05-1120.", "It's [SSN]."),
        (("pci", "ssn"), "It's 078-05-1120.", "It's [SSN]."),
        (("pci", "ssn"), "4532 0151 | 1 | 283", "[PCI] | [PCI] | [PCI]"),
        (("ssn",), "My social is 078 | 05 | 1120", "My social is [SSN] | [SSN] | [SSN]"),
        (("numbers",), "Pay $1,249.99 to room 204", "Pay [NUMBERS] to room [NUMBERS]"),
        (("numbers",), "I have 2 cats", "I have 2 cats"),
        (("numbers",), "one | two | three", "one | two | [NUMBERS]"),
    ],
)
def test_the_other_classes(classes, said, shown):
    assert masked(said, classes) == shown


def test_words_and_tokens_are_masked_with_the_text():
    stage = Postprocessor(Options(redact=("pci",)))
    event = through(stage, final("It's 4532 0151 1283, yes"))
    assert event.words == (
        Word("It's", 0, 1, 0.9),
        Word("[PCI],", 1, 4, 0.9),
        Word("yes", 4, 5, 0.9),
    )
    assert "4532" not in str(for_clients(event))
    assert through(stage, final("Thank you")).tokens == final("Thank you").tokens


def test_a_partial_ends_before_digits_that_may_become_a_card():
    stage = Postprocessor(Options(redact=("pci",)))
    said = ["It's four", "It's four five three", "It's four five three two zero"]
    shown = [stage.partial(NodePartial(0, 0, text, tokens=(Token(1, text),))) for text in said]
    assert [each and (each.text, each.tokens) for each in shown] == [
        ("It's", ()),
        None,
        ("It's [PCI]", ()),
    ]
    assert through(stage, final("It's 45")).text == "It's 45"


def test_another_language_is_refused_or_masked_whole():
    stage = Postprocessor(Options(redact=("pci",)))
    assert stage.partial(NodePartial(0, 0, "vier fünf drei", heard_language="de")) is None
    assert through(stage, final("vier fünf", language="de")).text == "[PCI]"
    with pytest.raises(TritoneError, match="only English and Mandarin, not 'de'"):
        stage.hold(final("die Nummer ist vier fünf drei zwei null eins", language="de"))


def test_a_half_read_number_travels_in_resume():
    before = Postprocessor(Options(redact=("pci",)))
    through(before, final("4532"))
    after = Postprocessor(Options(redact=("pci",), resume=before.checkpoint(Resume())))
    assert through(after, final("01")).text == "[PCI]"
    with pytest.raises(TritoneError, match="resume must be"):
        Postprocessor(Options(redact=("pci",), resume=Resume(redaction=b'{"digits": -9}')))


SPELLINGS = [
    lambda digits: digits,
    lambda digits: "-".join(digits),
    lambda digits: " ".join(map(num2words, digits)),
    lambda digits: ", ".join(num2words(digit).replace("zero", "oh") for digit in digits).title(),
    lambda digits: num2words(digits) if len(digits) <= 3 and digits[0] != "0" else digits,
    lambda digits: cn2an.an2cn(digits, "direct").replace("一", "幺"),
    lambda digits: cn2an.an2cn(digits, "direct"),
]
BETWEEN = [" ", ", ", ". ", " | ", ". | ", " | Okay. | ", " | Nej. | ", ", uh, ", " | 好的。 | "]
GROUP = st.tuples(
    st.text("0123456789", min_size=1, max_size=4),
    st.sampled_from(SPELLINGS),
    st.sampled_from(BETWEEN),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(GROUP, min_size=4, max_size=16))
def test_at_most_four_digits_show_however_a_number_is_read(groups):
    said = [spell(digits) + between for digits, spell, between in groups]
    rest = masked("".join(said) + "thanks")
    shown = 0
    for (digits, spell, between), text in zip(groups, said, strict=True):
        if not rest.startswith(spell(digits) + between):
            break
        shown, rest = shown + len(digits), rest[len(text) :]
    assert shown <= 4
    if sum(len(digits) for digits, _, _ in groups) > 4:
        rest = rest[rest.index("[PCI]") :] if rest.startswith("[PCI]") else rest
        assert set(re.findall(r"\w+", rest)) <= {
            "PCI",
            "Okay",
            "Nej",
            "uh",
            "and",
            "好的",
            "thanks",
        }


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text(max_size=60), st.sampled_from(["pci", "ssn", "numbers"]))
def test_any_text_keeps_no_long_run_of_figures(text, kind):
    shown = masked(f"{text} 4532015112830366 {text}".replace("|", ""), (kind,))
    assert "45320" not in shown and "0366" not in shown
