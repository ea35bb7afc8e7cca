"""How numbers, quantities and cues are written in English and Mandarin, as regular expressions.

They are for text in lower case, with spaces for its hyphens.
"""

from tritone_common.numerals import MONTHS, ONE_TO_99, ORDINAL, SCALE, TEN_TO_99, UNIT
from tritone_common.text import CJK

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
    f"{_COUNT} {_CURRENCY}",
    f"{_ANY_HAN_COUNT} ?(?:[美欧歐港日]?元|[块塊]|英[镑鎊])"
    f"(?:{_HAN_DIGIT}[毛角](?:{_HAN_DIGIT}分)?)?",
    # Nobody reads a card in tens of thousands.
    rf"(?=(?:{TEN_TO_99}|{UNIT} hundred) thousand|{ONE_TO_99} [mb]illion){ONE_TO_99}{_SCALED}",
    rf"(?=(?:{_HAN_DIGIT}?{_HAN_SCALE}){{0,3}}{_HAN_DIGIT}?[万萬亿億]){_HAN_COUNT}",
]

_MONTH = rf"(?:{MONTHS.replace(' ', '|')}|(?:jan|feb|mar|apr|ju[nl]|aug|sept?|oct|nov|dec)\b\.?)"
_DAY = rf"(?:[0-3]?\d(?:st|nd|rd|th)?(?!\d)|(?:(?:twenty|thirty) )?{ORDINAL})"
_MORE_DAYS = r"(?:(?:,|,? and| to) [0-3]?\d(?:st|nd|rd|th)){0,4}"
_YEAR = (
    rf"(?:(?:1[5-9]|20)\d\d(?!\d)|(?:nineteen|twenty) (?:{TEN_TO_99}|oh {UNIT})"
    rf"|two thousand(?: (?:and )?{ONE_TO_99})?)"
)
_DATES = [
    rf"{_MONTH},? (?:of )?{_YEAR}\b",
    rf"(?:{_MONTH} (?:the )?{_DAY}{_MORE_DAYS}|{_DAY} (?:of )?{_MONTH})(?!\w)(?:,? {_YEAR}\b)?",
    rf"(?:(?<=\bin )|(?<=since )){_YEAR}\b(?![ ,.]*\d)",
    rf"(?:(?:19|20)\d\d|(?:一九|二[零〇○]){_HAN_DIGIT}{{2}})年",
    rf"(?:[01]?\d|十?{_HAN_DIGIT}|十)月(?:(?:[0-3]?\d|{_HAN_COUNT})[日号號])?",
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
        "date": _DATES,
        "time": _TIMES,
        "doubtful": _DOUBTFUL,
    }.items()
}
CUES = {
    "pci": r"(?:card (?:number|is)|number on (?:\w+ ){1,2}card|c ?v ?[vc]|pin"
    r"|(?:security|verification) (?:code|number))\b"
    "|卡[号號]|安全[码碼]|[验驗][证證][码碼]|密[码碼]",
    "expiry": r"(?:expir(?:y|es|ation|ing)|valid (?:thru|through))\b|有效期",
    "ssn": r"(?:social security|social is|s ?s ?n)\b|身份[证證]|社保[号號]|社[会會]安全",
}
OTHERS = {
    "figures": r"\d+(?:(?:st|nd|rd|th)\b)?",
    "repeat": rf"(?:double|triple|treble|quadruple)\b|[两兩三四五六][个個](?={_HAN_DIGIT})",
    "two": rf"{TEN_TO_99}\b",
    "one": rf"(?:zero|nought|naught|niner|{UNIT})(?:['’]?s|es)?\b|{_HAN_DIGIT}",
    "scale": rf"{SCALE}\b|{_HAN_SCALE}",
    "homophone": r"(?:oh?|won|juan|too?|tu|tree|free|fore?|fi[fn]e|sex|sicks|ate|nein)\b"
    "|[领領灵靈林要腰妖以依衣儿兒而散山是死寺似我无無武午流留溜路起气氣期其吧把巴就酒久洞拐勾]",
    "character": f"[{CJK}]",
    "word": rf"[^\W\d{CJK}]+(?:['’][a-z]+)?",
}
