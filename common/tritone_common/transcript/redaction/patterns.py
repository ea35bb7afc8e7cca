"""How numbers and quantities are written in English and Mandarin, as regular expressions.

They are for text in lower case, with spaces for its hyphens.
"""

from tritone_common.transcript.numerals import MONTHS, ONE_TO_99, ORDINAL, SCALE, TEN_TO_99, UNIT
from tritone_common.transcript.redaction.digits import FOREIGN_DIGITS, HAN_HOMOPHONES, HOMOPHONES
from tritone_common.transcript.text import CJK

_HAN_DIGIT = "[零〇○幺一二两兩三四五六七八九壹贰貳叁參肆伍陆陸柒捌玖]"
_HAN_SCALE = "[十百千万萬亿億拾佰仟]"
_HAN_COUNT = f"(?:(?:{_HAN_DIGIT}{{0,2}}{_HAN_SCALE}){{1,8}}{_HAN_DIGIT}{{0,2}}|{_HAN_DIGIT})"
_FIGURES = r"(?<![\d.,])(?!0,?\d)(?:\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(?:\.\d\d?)?(?![.,]?\d)"
_SCALED = rf"(?: {SCALE}(?:,? (?:and )?{ONE_TO_99})?){{0,6}}"
_COUNT = rf"(?:{_FIGURES}(?: {SCALE})?|(?:a|{ONE_TO_99}){_SCALED}(?: point {UNIT}(?: {UNIT})?)?)"
_ANY_HAN_COUNT = f"(?:{_FIGURES}{_HAN_SCALE}?|{_HAN_COUNT}(?:[点點]{_HAN_DIGIT}{{1,2}})?)"

_CODE = "(?:usd|eur|gbp|cad|aud|inr|rmb|cny|jpy)"
_CURRENCY = (
    r"(?:(?:u\.? ?s\.?|american|canadian|australian|british|hong kong|swiss|mexican) )?"
    rf"(?:(?:dollar|cent|euro|pound|buck|rupee|peso|franc)s?|pence|yuan|yen|{_CODE})\b"
)
_AMOUNTS = [
    rf"(?:[$€£¥₹]|{_CODE}|人民[币幣]) ?{_FIGURES}",
    rf"{_COUNT} {_CURRENCY}(?:,? (?:and )?(?:\d\d?|{ONE_TO_99}) (?:cents?|pence)\b)?",
    f"{_ANY_HAN_COUNT} ?(?:[美欧歐港日]?元|[块塊]|英[镑鎊])"
    f"(?:{_HAN_DIGIT}[毛角](?:{_HAN_DIGIT}分)?)?",
]
# Nobody reads a card in tens of thousands.
_LARGE_COUNTS = [
    rf"(?=(?:{TEN_TO_99}|{UNIT} hundred) thousand|{ONE_TO_99} [mb]illion){ONE_TO_99}{_SCALED}",
    rf"(?=(?:{_HAN_DIGIT}?{_HAN_SCALE}){{0,3}}{_HAN_DIGIT}?[万萬亿億]){_HAN_COUNT}",
]

MONTH = rf"(?:{MONTHS.replace(' ', '|')}|(?:jan|feb|mar|apr|ju[nl]|aug|sept?|oct|nov|dec)\b\.?)"
_DAY = rf"(?:[0-3]?\d(?:st|nd|rd|th)?(?!\d)|(?:(?:twenty|thirty) )?{ORDINAL})"
_MORE_DAYS = r"(?:(?:,|,? and| to) [0-3]?\d(?:st|nd|rd|th)){0,4}"
_YEAR = (
    rf"(?:(?:1[5-9]|20)\d\d(?!\d)|(?:nineteen|twenty) (?:{TEN_TO_99}|oh {UNIT})"
    rf"|two thousand(?: (?:and )?{ONE_TO_99})?)"
)
_HAN_MONTH = rf"(?:[01]?\d|十?{_HAN_DIGIT}|十)月(?:(?:[0-3]?\d|{_HAN_COUNT})[日号號])?"
_DATES = [
    rf"{MONTH},? (?:of )?{_YEAR}\b",
    rf"(?:{MONTH} (?:the )?{_DAY}{_MORE_DAYS}|{_DAY} (?:of )?{MONTH})(?!\w)(?:,? {_YEAR}\b)?",
    rf"(?:(?<=\bin )|(?<=since )){_YEAR}\b(?![ ,.]*\d)",
    r"(?<=\bthe )[0-3]?\d(?:st|nd|rd|th)\b",
    rf"(?:(?:19|20)\d\d|(?:一九|二[零〇○]){_HAN_DIGIT}{{2}})年(?:{_HAN_MONTH})?",
    _HAN_MONTH,
]

_CLOCK = rf"(?:[012]?\d(?:[:. ]?[0-5]\d)?|{ONE_TO_99}(?: (?:{TEN_TO_99}|oh {UNIT}))?)"
_BEFORE_A_TIME = "|".join(rf"(?<=\b{word} )" for word in ("at", "by", "from", "to", "until", "and"))
_TIMES = [
    rf"{_CLOCK} ?(?:[ap]\.? ?m\b|o['’]clock)",
    rf"(?:{_BEFORE_A_TIME}|(?<=[午到至上]))[012]?\d:[0-5]\d(?!\d)",
    f"{_ANY_HAN_COUNT}[点點]{_ANY_HAN_COUNT}分|(?<=午){_ANY_HAN_COUNT}[点點]",
]

# Models also write a card's digits in these forms.
_DOUBTFUL = [
    rf"{_COUNT} ?(?:%|per ?cent\b)|百分之{_ANY_HAN_COUNT}",
    r"(?:\d\d?/\d\d?/(?:19|20)\d\d|(?:19|20)\d\d/\d\d/\d\d|[1-9]\d{0,2}(?:,000)+)(?![.,]?\d)",
    r"(?:[1-9]\d?,\d{3}|\d{1,3})\.\d\d(?![.,]?\d)",
]

# Each takes one quantity, so that a card number cannot hide behind a last word "dollars".
QUANTITIES = {
    name: "|".join(forms)
    for name, forms in {
        "amount": _AMOUNTS,
        "count": _LARGE_COUNTS,
        "date": _DATES,
        "time": _TIMES,
        "doubtful": _DOUBTFUL,
    }.items()
}
_FOREIGN = "|".join(FOREIGN_DIGITS)
NUMBERS = {
    "figures": r"\d+(?:(?:st|nd|rd|th)\b)?",
    "repeat": rf"(?:double|triple|treble|quadruple)\b|[两兩三四五六][个個](?={_HAN_DIGIT})",
    "two": rf"{TEN_TO_99}\b",
    "one": rf"(?:zero|nought|naught|niner|{UNIT})(?:['’]?s|es)?\b|(?:{_FOREIGN})\b|{_HAN_DIGIT}",
    "scale": rf"{SCALE}\b|{_HAN_SCALE}",
}
OTHERS = {
    "masked": r"\[(?:pci|ssn|numbers)\]",  # by a node that does not leave it to its caller
    "homophone": rf"(?:{'|'.join(HOMOPHONES)})\b|[{HAN_HOMOPHONES}]",
    "character": f"[{CJK}]",
    "word": rf"[^\W\d{CJK}]+(?:['’][a-z]+)?",
}
