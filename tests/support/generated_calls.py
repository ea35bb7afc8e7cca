"""Made-up calls as text, in which it is known what each word is.

They vary in who names a secret, its groups, how a model writes them, what is said between them,
and where the utterances end.
"""

import random
from dataclasses import dataclass, field

from num2words import num2words

from tritone_common.protocol.events import Token, Word
from tritone_common.protocol.node_protocol import NodeFinal
from tritone_common.transcript.numerals import MONTHS

CALLER, AGENT = 0, 1
WORD_SECONDS = 0.3

_NAMES = {
    "card": ["card number", "long number on the card", "sixteen digit number"],
    "code": ["security code", "CVV", "three digits on the back", "CVC", "verification code"],
    "pin": ["PIN", "PIN number", "four digit PIN", "passcode"],
    "expiry": ["expiry", "expiration date", "expiry date"],
    "ssn": ["social security number", "SSN", "social"],
}
_GROUPS = {
    "card": [[16], [4] * 4, [4] * 4, [8, 8], [2] * 8, [4, 6, 6], [1] * 16, [3, 3, 3, 3, 4]],
    "code": [[3], [3], [1, 2], [1, 1, 1], [4]],
    "pin": [[4], [4], [2, 2], [1] * 4, [3, 3]],
    "expiry": [[4], [2, 2]],
    "ssn": [[9], [3, 2, 4], [3, 3, 3], [1] * 9],
}
_QUESTIONS = [
    "Can I have your {}, please?",
    "And the {}?",
    "What is your {}?",
    "To take the payment I need the {}.",
    "I'll need your {}. Take your time, there is no hurry, and read it slowly for me if you can.",
]
_OFFERS = ["My {} is", "The {} is", "I'll give you the {}."]
_DELAYS = [
    "Oh, hold on.",
    "One moment.",
    "Give me two seconds, I have to find my glasses and it is in the other room.",
]
_OPENINGS = ["", "", "It's", "Sure, it's", "Yes, that is", "I believe it should be"]
_REMARKS = [
    "Okay.",
    "Got it.",
    "Mm-hmm.",
    "Bear with me, the screen has frozen, it usually takes two seconds to come back.",
    "Thank you, please go on with the next digits whenever you are ready.",
    "Sorry, my system is a little slow this morning, so bear with me while I type that in here.",
]
_READ_BACKS = ["", "So that's", "I have", "Let me read that back,", "Just to confirm, you said"]
_SMALL_TALK = [
    "Thank you for calling, how can I help you today?",
    "Let me pull up your account and have a look at what happened there.",
    "Is there anything else that I can help you with?",
    "I really appreciate your patience while we sort this out together.",
]
_KEPT = [
    "I was charged {amount} on {date}.",
    "I will refund {amount} by {time}.",
    "Your balance is {amount}.",
    "The next payment is due on {date}.",
    "How much was it? | {amount}.",
    "When did that happen? | On {date}.",
    "We can see you on {date} at {time}.",
    "That will be {amount}.",
    "What was the fee? | It was {amount}.",
]
_SPANISH = "cero uno dos tres cuatro cinco seis siete ocho nueve".split()  # noqa: SIM905
_MISHEARD = "oh won too tree for fife sex severn ate nein".split()  # noqa: SIM905
_GARBLED = "Sarah Warn Chew Sri Ford Vibe Sikhs Steven Hey Night".split()  # noqa: SIM905


@dataclass(frozen=True)
class Said:
    """One word. `holds` names a secret's digits as (secret, place), and `stays` must show."""

    text: str
    holds: tuple[tuple[int, int], ...] = ()
    stays: bool = False
    confidence: float = 0.9


@dataclass
class Call:
    finals: list[NodeFinal] = field(default_factory=list)  # in the order in which they end
    said: dict[float, Said] = field(default_factory=dict)  # by its start
    allowed: list[int] = field(default_factory=list)  # the digits of each secret that may show

    def __str__(self):
        return "\n".join(f"{final.channel}: {final.text}" for final in self.finals)


def generated(seed, is_split):
    return _Writer(random.Random(seed), is_split).write()


class _Writer:
    def __init__(self, chance, is_split):
        self._chance, self._is_split, self._call = chance, is_split, Call()
        self._open, self._now, self._last = {}, 0.0, None
        self._joins = chance.choice([0, 0, 0.3, 1])  # how often a pause ends no segment

    def write(self):
        chance, secrets = self._chance, []
        for kind in chance.sample(list(_NAMES), chance.randint(1, 4)):
            self._chat()
            secrets.append((kind, self._secret(kind)))
        self._chat()
        if chance.random() < 0.3:
            kind, (number, digits) = chance.choice(secrets)
            self._say(AGENT, _plain(" ".join(_SMALL_TALK) + " Before you go, I wrote down"))
            self._say(AGENT, self._written(number, digits, 0, False), goes_on=True)
        for channel in list(self._open):
            self._close(channel)
        return self._call

    def _chat(self):
        chance = self._chance
        for _ in range(chance.randint(0, 2)):
            self._say(chance.randrange(2), _plain(chance.choice(_SMALL_TALK)))
        for _ in range(chance.randint(0, 2)):
            month = chance.choice(MONTHS.split()).title()
            values = {
                "amount": f"${chance.randint(1, 3000):,}{chance.choice(['', '.99', '.50'])}",
                "date": f"{month} {num2words(chance.randint(1, 28), to='ordinal_num')}",
                "time": f"{chance.randint(1, 12)}:{chance.choice(['00', '15', '30'])} p.m.",
            }
            side = chance.randrange(2)
            for turn, text in enumerate(chance.choice(_KEPT).format(**values).split(" | ")):
                self._say((side + turn) % 2, [Said(word, stays=True) for word in text.split()])

    def _secret(self, kind):
        chance, groups = self._chance, self._chance.choice(_GROUPS[kind])
        digits = "".join(chance.choices("0123456789", k=sum(groups)))
        if kind == "expiry":
            digits = f"{chance.randint(1, 12):02}{chance.randint(26, 35)}"
        is_named = kind not in ("card", "ssn") or chance.random() < 0.6
        number, name = len(self._call.allowed), chance.choice(_NAMES[kind])
        self._call.allowed.append(0 if is_named else 4)
        offer = chance.choice(_OFFERS).format(name)
        is_offered = is_named and chance.random() < 0.3
        if is_named and not is_offered:
            self._say(AGENT, _plain(chance.choice(_QUESTIONS).format(name)))
            if chance.random() < 0.3:
                self._say(CALLER, _plain(chance.choice(_DELAYS)))
        opening = offer if is_offered else chance.choice(_OPENINGS)
        first, is_echoed = 0, chance.random() < 0.25
        for size in groups:
            group = digits[first : first + size]
            words = self._written(number, group, first, is_named, kind == "expiry")
            goes_on = bool(first) and self._last == CALLER and chance.random() < 0.4
            self._say(CALLER, [*_plain("" if first else opening), *words], goes_on)
            if is_echoed:
                self._say(AGENT, self._written(number, group, first, is_named))
            elif chance.random() < 0.4:
                self._say(AGENT, _plain(chance.choice(_REMARKS)))
            first += size
        if chance.random() < 0.4:
            again = self._written(number, digits, 0, True, kind == "expiry")
            self._say(AGENT, [*_plain(chance.choice(_READ_BACKS)), *again])
        return number, digits

    def _written(self, number, digits, first, is_sure_to_be_secret, is_expiry=False):
        """Without a cue, one amount or one odd word is taken for what it seems."""
        chance, size = self._chance, len(digits)
        places = tuple((number, first + n) for n in range(size))

        def whole(text):
            return [Said(word, places) for word in text.split()]

        def singly(write, confidence=0.9):
            pairs = zip(digits, places, strict=True)
            return [Said(write(int(d)), (place,), confidence=confidence) for d, place in pairs]

        forms = [whole(digits), whole("-".join(digits)), singly(num2words), singly("{},".format)]
        forms += [singly(lambda digit: num2words(digit) if digit else "oh")]
        if size == 2 and digits[0] != "0":
            forms += [whole(num2words(int(digits)))]
        if size > 4:
            forms += [singly("${}".format), singly(_SPANISH.__getitem__)]
        if is_sure_to_be_secret:
            forms += [singly(_SPANISH.__getitem__), singly("${}".format)]
            odd = chance.randrange(size)
            for spelling, confidence in [(_MISHEARD, 0.9), (_GARBLED, 0.3)]:
                words = singly(num2words)
                words[odd] = singly(spelling.__getitem__, confidence)[odd]
                forms += [words]
            if size in (3, 4):
                forms += [
                    whole(f"${digits[:-2]}.{digits[-2:]}"),
                    whole(f"{digits[:-2]}:{digits[-2:]}"),
                ]
                forms += [whole(f"{digits} dollars")[:1] + _plain("dollars"), whole(f"{digits}%")]
                if digits[-2] < "6" and int(digits[:-2]) < 13:
                    forms += [whole(f"{digits[:-2]}:{digits[-2:]}") + _plain("p.m.")]
        if is_expiry and size == 4:
            month = MONTHS.split()[int(digits[:2]) - 1].title()
            forms += [whole(f"{digits[:2]}/{digits[2:]}"), whole(f"{month} 20{digits[2:]}")] * 3
        words = chance.choice(forms)
        last = words.pop()
        return [*words, Said(last.text.rstrip(",.") + ".", last.holds, confidence=last.confidence)]

    def _say(self, side, words, goes_on=False):
        channel = side if self._is_split else 0
        if not (goes_on or self._chance.random() < self._joins):
            self._close(channel)
        self._now += 0 if goes_on else 1
        if channel in self._open and self._now - self._open[channel][0].start > 25:
            self._close(channel)
        for said in words:
            start, self._now = self._now, round(self._now + WORD_SECONDS, 1)
            self._call.said[start] = said
            self._open.setdefault(channel, []).append(
                Word(said.text, start, self._now, said.confidence)
            )
        self._last = side

    def _close(self, channel):
        if words := self._open.pop(channel, None):
            segment = sum(each.channel == channel for each in self._call.finals)
            text = " ".join(word.word for word in words)
            tokens = tuple(Token(0, f" {word.word}", word.start) for word in words)
            place = (channel, segment, text, words[0].start, words[-1].end)
            self._call.finals.append(NodeFinal(*place, words=tuple(words), tokens=tokens))


def _plain(text):
    return [Said(word) for word in text.split()]
