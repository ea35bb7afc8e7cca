"""What `itn` writes besides numbers. Most of the spoken forms are those of Whisper and Parakeet."""

import json
import random
import re
import string
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words

from tests.support.generated_calls import generated
from tritone.engine.text.formatter import Formatter
from tritone.engine.text.words import Word as Spoken
from tritone.engine.text.words import join_words
from tritone_common.protocol.events import Partial, Word
from tritone_common.protocol.node_protocol import NodeFinal
from tritone_common.protocol.options import Options
from tritone_common.transcript.postprocessing import Postprocessor
from tritone_common.transcript.text import units
from tritone_common.transcript.written.forms import with_written_forms


def final(text, start=0, segment=0, **fields):
    words = [
        Word(u.strip(), start + n / 4, start + (n + 1) / 4, 0.9) for n, u in enumerate(units(text))
    ]
    return NodeFinal(0, segment, text, start, start + len(words) / 4, words=tuple(words), **fields)


def in_figures(text):
    return join_words(Formatter().format(list(map(Spoken, units(text))), "en", True, True))


def write(text):
    written = with_written_forms(final(in_figures(text)))
    assert " ".join(word.word for word in written.words) == written.text
    assert with_written_forms(written) == written
    return written.text


def rows(table):
    return [tuple(line.strip().split(" => ")) for line in table.strip().splitlines()]


WRITTEN = """
    My email is John.smith at gmail dot com. => My email is john.smith@gmail.com.
    My email is john dot smith and gmail dot com. => My email is john.smith@gmail.com.
    My email is John Dotsmith at gmail.com. => My email is john.smith@gmail.com.
    Email me at mary Dotjones at example dot org. => Email me at mary.jones@example.org.
    john dot smith at example dot org => john.smith@example.org
    Mary underscore Jones eighty two at Yahoo dot com. => mary_jones82@yahoo.com.
    My email addresses Peter Parker at hotmail.com => My email addresses peterparker@hotmail.com
    It's peterparker at hotmail dot com, thanks. => It's peterparker@hotmail.com, thanks.
    Send it to J. D. O E at Outlook dot com, please. => Send it to jdoe@outlook.com, please.
    My email is info at ACME dash tools dot co dot uk. => My email is info@acme-tools.co.uk.
    Email us at help at harper valley dot net. => Email us at help@harpervalley.net.
    MY EMAIL IS ANN SEVEN AT GMAIL DOT COM => MY EMAIL IS ann7@gmail.com
    Go to www. example.com slash help => Go to www.example.com/help
    Go to w w W example dot com slash help. => Go to www.example.com/help.
    Bow to W. W W .example.com slash help. => Bow to www.example.com/help.
    It is https colon slash slash docs dot python dot org. => It is https://docs.python.org.
    Have a look at Amazon dot com for the price. => Have a look at amazon.com for the price.
    Sarah at Example dot org. => Sarah at example.org.
    Our website is tritone dot io. => Our website is tritone.io.
    That is N G U Y E N. => That is NGUYEN.
    that is n, g, u, y, e, n. => that is NGUYEN.
    That's N-G-U-Y-E-N. => That's NGUYEN.
    that's N G U Y. E N => that's NGUYEN
    Maine, that's M A I N => Maine, that's MAIN
    Miller, M. I. double L E R => Miller, MILLER
    That's B as in boy, A as in apple, K as in king, E R. => That's BAKER.
    It is a B M W I think. => It is a BMW I think.
    S M I T H, I live here. => SMITH, I live here.
    A L I is my name. => ALI is my name.
    It is spelled A, M, Y. => It is spelled AMY.
    Call me on 415555-0132. => Call me on 415-555-0132.
    It's 415555-0132. => It's 415-555-0132.
    My phone number is 2125551234. => My phone number is 212-555-1234.
    It's 212 555 1234 => It's 212-555-1234
    It's two one two five five five twelve thirty four. => It's 212-555-1234.
    four one five, five five five, oh one three two => 415-555-0132
    715. One three nine. 0787. => 715-139-0787.
    It is one eight hundred five five five one two one two => It is 1-800-555-1212
    My number is 555, 0132. => My number is 555-0132.
    plus 4, 4, 2, 0, 7, 9, 4, 6, 0, 9, 5, 8. => +442079460958.
    plus 44, 20, 7946, 0958 => +44 20 7946 0958
    plus one four one five five five five oh one three two => +1-415-555-0132
    My mobile is 07700, 900, 123. => My mobile is 07700 900 123.
    Sure, it's 4532, 0151, 1283, 0366. => Sure, it's 4532 0151 1283 0366.
    My account number is 482, 9173. => My account number is 4829173.
    Sure, I'm sorry. It's 7-0-0-2-3. => Sure, I'm sorry. It's 70023.
    The zip code is 700. Two three. => The zip code is 70023.
    Zip code one zero zero zero one dash two three four five => Zip code 10001-2345
    My postcode is SW one A two AA. => My postcode is SW1A 2AA.
    My postcode is SW1A2AA. => My postcode is SW1A 2AA.
    The postcode is M four, five B D. => The postcode is M4 5BD.
    The postal code is K one A zero B one. => The postal code is K1A 0B1.
    It's E C one V, nine L B. => It's EC1V 9LB.
    The booking code is XK four seven B nine. => The booking code is XK47B9.
"""
AS_SPOKEN = """
    Have a look at Amazon.com for the price.
    Sarah at example.org told me.
    I bought the iPhone 15 at apple.com.
    It's free at gmail.com.
    Sign in to your account at outlook.com.
    My email is hosted at gmail.com.
    My email is John Dotson at gmail.com.
    My email is John Dotterer at gmail.com.
    She keeps Anna Dotfiles at example.org.
    Compare ebay.com and amazon.com.
    It was the dot com bubble.
    They went from failed dot com companies to banks.
    Put a dot in the box, at the red dot it shows.
    We use Microsoft dot net at work.
    We open at harper valley dot com.
    I, I, I don't know.
    I-I-I think so.
    Am I a B student?
    The options are A, B, C.
    Take vitamins D, B, C and E.
    He read J. R. R. Tolkien in the U.S.A.
    WAS I A B STUDENT
    A tuple, a.k.a. a pair.
    Come at 9 p.m., I, uh, think.
    I got an A, a B, a C.
    Take plan B, I, I, uh, think.
    One, two, three, four, five, go.
    Ten, nine, eight, seven, six.
    Answer questions 1, 3, 4, 7, 9.
    She won 6-4, 3-6, 7-5.
    They played 4-4-2.
    It was 200, 500, 1000.
    In 1990, 1994, 2001, 2008.
    Rooms 204, 118, 310 are free.
    It was 1990. 250 people came.
    Born on 03-04-1985.
    Born 03, 04, 1985, 12 days late.
    The number is 415, 416.
    The code is 4821 one moment please.
    My order number is 415555-0132.
    It's 2125551234.
    It costs $415, 555, 1200.
    Two plus two is four.
    It has an M1 8GB.
    The code is a 404.
    Oh, one, two.
"""


@pytest.mark.parametrize(("said", "written"), rows(WRITTEN))
def test_what_is_written(said, written):
    assert write(said) == written


@pytest.mark.parametrize("said", [row[0] for row in rows(AS_SPOKEN)])
def test_what_has_two_readings_stays(said):
    assert write(said) == said


def test_no_reference_of_read_speech_or_calls_changes_but_a_spelling(speech):
    lines = [speech / folder / "manifest.jsonl" for folder in ("en", "calls")]
    entries = [json.loads(line) for each in lines for line in each.read_text().splitlines()]
    texts = [each["text"] for entry in entries for each in entry.get("segments", [entry])]
    figures = [in_figures(case(text)) for text in texts for case in (str.upper, str.lower)]
    changed = {each.lower() for each in figures if write(each) != each}
    assert changed == {"main that's m a i n"}


def test_a_written_form_spans_its_words():
    said = final("Use ann dot lee at gmail dot com now")
    said = replace(
        said, words=(*said.words[:3], replace(said.words[3], confidence=0.4), *said.words[4:])
    )
    assert with_written_forms(said).words[1:] == (
        Word("ann.lee@gmail.com", 0.25, 2.0, 0.4),
        said.words[-1],
    )


def spoken(chance, text):
    """Each sign is said, or else left as a model may write it."""
    names = {".": "dot", "_": "underscore", "-": "dash", "/": "slash"}
    text = re.sub("[._/-]", lambda s: chance.choice([s[0], f" {names[s[0]]} "]), text)
    return " ".join(text.replace("@", " at ").split())


def in_words(chance, digits):
    zero = chance.choice(["zero", "oh"])
    words = " ".join(num2words(int(each)) for each in digits).replace("zero", zero)
    return chance.choice([words, digits, " ".join(digits)])


def test_round_trips_of_addresses():
    chance, names = random.Random(0), ["ann", "lee", "okafor", "nguyen", "garcia", "li", "acme"]
    for _ in range(300):
        user = chance.choice("._-").join(chance.sample(names, chance.randint(1, 3)))
        number = chance.choice([0, chance.randint(13, 99)])
        host = chance.choice(["", "mail."]) + "-".join(chance.sample(names, chance.randint(1, 2)))
        host += chance.choice([".com", ".org", ".net", ".co.uk", ".io", ".com.au"])
        said = (
            f"{spoken(chance, user)} {num2words(number) * bool(number)} at {spoken(chance, host)}"
        )
        address = f"{user}{number or ''}@{host}"
        assert (
            write(" ".join(f"My email is {said}, thanks.".split()))
            == f"My email is {address}, thanks."
        )
        site = chance.choice(["", "www."]) + host + chance.choice(["", "/help", "/pay/now"])
        assert write(f"Visit {spoken(chance, site)} today.") == f"Visit {site} today."


def test_round_trips_of_spellings_and_postcodes():
    chance = random.Random(1)
    for _ in range(300):
        word = "".join(chance.choices(string.ascii_uppercase, k=chance.randint(3, 10)))
        said = chance.choice([" ", ", ", "-", ". "]).join(word)
        assert write(f"It is spelled {said}.") == f"It is spelled {word}."
        area, unit = (chance.choices("ABDEFGHJLNPRSTUWXYZ", k=k) for k in (chance.randint(1, 2), 2))
        code = f"{''.join(area)}{chance.randint(1, 29)} {chance.randint(0, 9)}{''.join(unit)}"
        said = ", ".join(
            " ".join(num2words(c) if c.isdigit() else c for c in h) for h in code.split()
        )
        assert write(f"My postcode is {said}.") == f"My postcode is {code}."


def recorded(texts, pause=1.0, **options):
    stage, given, start = Postprocessor(Options(itn=True, recording=True, **options)), [], 0
    for segment, text in enumerate(texts):
        stage.advance(0, start - 0.4)
        stage.hold(said := final(in_figures(text), start, segment, awaits_forms=True))
        given, start = given + stage.release_due(), said.end + pause
    given += stage.release()
    assert [each.segment for each in given] == list(range(len(given)))
    assert all(" ".join(word.word for word in each.words) == each.text for each in given)
    return [each.text for each in given]


def test_round_trips_of_phone_numbers_in_one_breath_and_with_pauses():
    chance = random.Random(2)
    for _ in range(300):
        groups = [
            f"{chance.randint(201, 989)}",
            f"{chance.randrange(1000):03}",
            f"{chance.randrange(10**4):04}",
        ]
        said, written = [in_words(chance, each) for each in groups], "-".join(groups)
        assert write(f"Call me on {', '.join(said)}.") == f"Call me on {written}."
        assert recorded([*(f"{each}." for each in said), "Bye."]) == [f"{written}.", "Bye."]


@pytest.mark.parametrize(
    ("said", "written"),
    [
        (
            "Hi. | It is 715. | 139 | 0787. Thanks. | Bye.",
            "Hi. | It is 715-139-0787. Thanks. | Bye.",
        ),
        ("715. |  | 139 | 0787. | ", "715-139-0787. | "),
        ("715. | 139 | 0787. | 94107.", "715-139-0787. | 94107."),
        ("It's seven. | Zero. | Zero. | Two. | Three.", "It's 70023."),
        ("And the zip code is 700 | two three", "And the zip code is 70023"),
        ("4532. | 0151. | 1283. | 0366.", "4532 0151 1283 0366."),
        ("482. | 917.", "482917."),
        ("I am 45. | 20 years ago I left.", "I am 45. | 20 years ago I left."),
        ("One. | Two. | Three. | Four. | Five.", "One. | Two. | Three. | Four. | Five."),
    ],
)
def test_in_a_recording_a_number_with_pauses_is_one(said, written):
    assert " | ".join(recorded(said.split(" | "))) == written


def test_a_long_pause_parts_numbers_and_endless_digits_are_not_held():
    assert recorded(["715.", "139", "0787."], pause=4) == ["715.", "139", "0787."]
    stage = Postprocessor(Options(itn=True, recording=True))
    for segment in range(100):
        stage.hold(final("45.", segment, segment))
    assert len(stage.release_due()) > 60


def test_forms_and_joins_show_no_digit_that_the_masks_hide():
    assert recorded(["4532.", "0151.", "1283."], redact=("pci",)) == ["4532.", "[PCI].", "[PCI]."]
    assert recorded(
        ["My P I N, that is 4, O, O, 2, and ann dot lee at gmail dot com."], redact=("pci",)
    ) == ["My PIN, that is [PCI], and ann.lee@gmail.com."]
    for seed in range(40):
        shown = []
        for itn in (None, True):
            stage = Postprocessor(Options(redact=("pci", "ssn"), itn=bool(itn), recording=True))
            for each in generated(seed, is_split=False).finals:
                stage.hold(replace(each, awaits_forms=itn))
            shown.append([w for each in stage.release() for w in each.words if "[" in w.word])
        assert shown[0] == shown[1]


@pytest.mark.parametrize(("said", "written"), rows(WRITTEN))
def test_the_stable_part_of_each_partial_begins_the_final(said, written):
    words = list(map(Spoken, units(f"{said} We will see if so then")))
    whole, stables = write(join_words(words)), []
    for count in range(1, len(words) + 1):
        text, stable = Formatter().partial(words[:count], count - 1, "en", itn=True)
        partial = with_written_forms(Partial(0, 0, text, stable=stable))
        stables.append(partial.text[: partial.stable])
    assert all(map(whole.startswith, stables)), stables
    assert stables[-1] == whole.removesuffix(" then")


PARTS = "a|I|B|O|oh|one|double|twenty|hundred|415|0132|7|dot|at|and|com|www|slash|dash|plus|gmail"
PARTS += "|ann|my email is|zip is|postcode is|code is|as in|boy|é|٣|İ|ſ|好|[PCI]"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(PARTS.split("|")), st.sampled_from([" ", " ", ", ", ". ", "-", "."])
        ),
        max_size=12,
    )
)
def test_any_jumble_keeps_its_masks_its_times_and_its_words_in_step(parts):
    said = final(f"Well; {''.join(map(''.join, parts)).strip()}; bye")
    written = with_written_forms(said)
    assert written.text.count("[PCI]") == said.text.count("[PCI]")
    assert "".join(w.word for w in written.words) == written.text.replace(" ", "")
    times = [time for word in written.words for time in (word.start, word.end)]
    assert times == sorted(times) and (times[0], times[-1]) == (said.start, said.end)
