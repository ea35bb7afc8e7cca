"""The words around a number that tell what it is, as regular expressions for plain text."""

from typing import NamedTuple

from tritone_common.protocol.options import Redaction
from tritone_common.transcript.numerals import ONE_TO_99
from tritone_common.transcript.redaction.digits import sound


class Cue(NamedTuple):
    """Announces a secret number."""

    classes: tuple[Redaction, ...]  # that mask it; the first one asked for gives the tag
    digits: int  # that it has at least
    pattern: str


_PCI: tuple[Redaction, ...] = ("pci", "numbers")
_SSN: tuple[Redaction, ...] = ("ssn", "numbers")
_CARD = r"(?:\w+ ){0,2}card"
_OTHER_CODES = (
    "zip post postal area country dialing error promo discount coupon source dress qr bar"
)
_ANY_CODE = "".join(rf"(?<!\b{each} )" for each in _OTHER_CODES.split()) + "code"

CUES = {
    "ending": Cue(
        ("pci", "ssn", "numbers"),
        4,
        r"(?:last (?:four|4)(?: digits| numbers|(?= of\b| are\b| is\b| please\b|[^\w ]|$))"
        rf"(?: (?:of|on) (?:{_CARD}|(?:\w+ )?social(?: security)?|(?:\w+ )?ssn)(?: number)?)?"
        r"|(?:card|number|one|visa|mastercard) (?:that )?end(?:s|ing) (?:in|with))\b"
        "|尾[号號]|[后後]四位",
    ),
    "code": Cue(
        _PCI,
        3,
        rf"(?:(?:three|3|four|4) digits? "
        rf"(?:{_ANY_CODE}|(?:number )?(?:on|from|at) the (?:back|front))"
        r"|(?:three|3) (?:digits?|numbers)|(?:digits|numbers?) (?:on|from) the back"
        rf"|back of {_CARD}|(?:security|verification) (?:number|digits|value|co\w+)"
        rf"|c\.? ?[vb]\.? ?[vcb] ?2?|cv2|c ?s ?c|cid|{_ANY_CODE})\b"
        "|安全[码碼]|[验驗][证證][码碼]|校[验驗][码碼]|背面.{0,4}三位",
    ),
    "pin": Cue(
        _PCI,
        4,
        r"(?:(?:(?:four|4|six|6) digit )?p\.? ?i\.? ?n"
        r"|(?:your|you['’]re|my|digit) p[ei]n(?:[gns]|ned)?"
        r"|pen (?:number|is)|passcode|o ?t ?p"
        r"|personal identification|one time password)\b|密[码碼]",
    ),
    "card": Cue(
        _PCI,
        16,
        rf"(?:card (?:numbers?|no|details|digits)|card is(?! (?!{ONE_TO_99}|zero|oh)[a-z]{{3}})"
        rf"|(?:number|digits) (?:on|of|from) (?:the front of )?{_CARD}"
        r"|long number|(?:sixteen|16|fifteen|15) digits?|(?:visa|mastercard|amex) number"
        rf"|read (?:me |out )?{_CARD})\b|卡[号號]|卡的[号號][码碼]",
    ),
    "expiry": Cue(
        _PCI,
        4,
        r"(?:expir\w*|exp|(?:valid|good) (?:thru|through|until)|valid t(?:ill|o)"
        r"|(?:end|validity) date)\b"
        "|有效期|到期|[过過]期|失效",
    ),
    "ssn": Cue(
        _SSN,
        9,
        r"(?:social security|(?:my|your|the) social(?! sec| media| network| work)|social is"
        r"|s\.? ?s\.? ?n|social insurance|national insurance|(?:tax|taxpayer|national) id"
        r"|id number)\b|社保[号號]|社[会會]安全",
    ),
    "id": Cue(_SSN, 18, "身份[证證]"),
}
# A caller's hotword may take a cue's place.
CUES_BY_SOUND = {
    sound(word): cue
    for cue, words in {
        "code": "code security cvv cvc",
        "pin": "pin passcode",
        "expiry": "expiry expires expiration",
        "ssn": "social",
    }.items()
    for word in words.split()
}

# Says what a quantity in the same sentence is.
TOPIC = (
    r"\b(?:charge|pa(?:y|id)|refund|balance|owe|owing|cost|fee|price|total|amount|bill|transfer"
    r"|deposit|withdr[ae]w|spen[dt]|purchase|transaction|discount|interest|limit|credited|debited"
    r"|due|born|birth|appointment|meeting|deliver|arrive|ship|open|close|hours|comes? to|will be)"
    r"(?:e?[sd]|ing|ments?|al|day|y|ped)?\b"
    "|[付扣费費价價]|退款|余[额額]|金[额額]|一共|[转轉][账賬]|生日|出生"
)
# Asks for a quantity, which may then come as the whole answer.
QUESTION = (
    r"\b(?:how much|when (?:did|was|were|is|will|would|do|does)|date of birth"
    r"|wh(?:at|ich)(?:['’]s)?(?: \w+){0,3} (?:amount|balance|total|date|day|time))\b"
    "|多少[钱錢]|什[么麼][时時]候|哪天|[几幾][点點号號]"
)
PREPOSITION = r"\b(?:on|at|by|since|from|to|until|before|after|between|for|of) (?:the )?$"
# Comes between a number and a cue that names it afterwards.
THAT_IS = r"(?:(?<!what )\b(?:is|was)|\b(?:that|it)['’]s) (?:the|my|your) (?:\w+ )?$|是(?:我的)?$"

# What people say around digits. A clause with nothing else is a bare answer.
CONNECTIVES = frozenset(
    """and then uh um er ok okay sorry followed dash next yes yeah is was right sir ma'am please
    然 再 后 後 接 啊 呃""".split()  # noqa: SIM905
)
BEFORE_A_DIGIT = frozenset({"it's", "that's", "is", "was", "be", "said", "and", "then"})
FILLERS = CONNECTIVES | frozenset(
    """it it's its that that's this the a my your so now ah hmm mm mhm huh alright sure yep no
    last first second third final group part digit digits number numbers slash space i i've have
    got get said say says reads you me let's let see think believe be should would thanks
    thank correct again just well are they they're there here of with ends month year
    wait actually mean confirm back read repeat great good perfect fine
    的 对 對 好 嗯 着 著 面 那 这 這 个 個 了""".split()  # noqa: SIM905
)
