"""The digits that a word stands for, also if a model misheard it or changed its language."""

import re
import unicodedata

from tritone_common.transcript.numerals import ORDINALS, ROUND, SMALL


def _by_word(*spellings: str) -> dict[str, str]:
    """Takes the words for zero, then those for one, and so on."""
    return {word: str(digit) for digit, words in enumerate(spellings) for word in words.split()}


# The languages that multilingual models drift into. None of these is an English word.
FOREIGN_DIGITS = _by_word(
    "cero zéro nul noll nula nolla sıfır ноль нуль μηδέν",
    "uno eins één jeden yksi один одна ένα",
    "dos dois deux zwei twee två dwa dva doi kaksi два две δύο",
    "tres três trois drei drie trzy tři trei kolme три τρία",
    "cuatro quatro quatre quattro vier fyra cztery čtyři patru neljä четыре чотири τέσσερα",
    "cinco cinq cinque fünf vijf pięć pět cinci viisi пять πέντε",
    "seis sechs zes sześć šest șase kuusi шесть шість έξι",
    "siete sete sette sieben zeven sju siedem sedm șapte seitsemän семь сім επτά",
    "ocho oito huit acht åtta osiem osm kahdeksan восемь вісім οκτώ",
    "nueve nove neuf neun negen nio dziewięć devět nouă yhdeksän девять εννέα",
)
# Words in their own right, which are digits only among digits.
HOMOPHONES = _by_word(
    "oh o null nil",
    "won juan wan un",
    "to too tu tue ii",
    "tree free tre iii",
    "for fore fo foe iv",
    "fine fife hive fem",
    "sex sicks sick sics sei vi",
    "severn sven heaven vii",
    "ate otto viii",
    "nein nigh ix",
)
_HAN_HOMOPHONES = _by_word(
    *("领 領 灵 靈 林 洞", "要 腰 妖 以 依 衣", "儿 兒 而", "散 山", "是 死 寺 似"),
    *("我 无 無 武 午", "流 留 溜 路", "起 气 氣 期 其 拐", "吧 把 巴", "就 酒 久 勾"),
)
HAN_HOMOPHONES = "".join(_HAN_HOMOPHONES)

_VALUES = FOREIGN_DIGITS | HOMOPHONES | _HAN_HOMOPHONES
_VALUES |= {word: str(value) for value, word in enumerate(SMALL)}
_VALUES |= {word: f"{tens}0" for tens, word in enumerate(ROUND, 2)}
_VALUES |= {ordinal: _VALUES[word] for ordinal, word in ORDINALS.items()}
_VALUES |= {"nought": "0", "naught": "0", "niner": "9", "幺": "1", "两": "2", "兩": "2", "○": "0"}
_SOUNDS = str.maketrans("bcdgqvzm", "pktkkfsn", "aeiouyh'’")
_UNIT = re.compile(r"[a-z]+|[^\W\d一-鿿]{2,}|[\w○]")


def digits_of(text: str) -> str:
    """Those of figures and words in lower case, in order. "Forty five" gives 45."""
    digits, follows_tens = "", False
    for unit in [text] if text in _VALUES else _UNIT.findall(text):
        value = _VALUES.get(unit) or _VALUES.get(unit.removesuffix("s").removesuffix("e"), "")
        if len(unit) == 1 and not value and unicodedata.numeric(unit, 10) in range(10):
            value = str(int(unicodedata.numeric(unit)))
        digits = digits[: -1 if follows_tens and len(value) == 1 else None] + value
        follows_tens = unit in ROUND
    return digits


def sound(word: str) -> str:
    """Its consonants, roughly as they are said, so that respellings have the same."""
    plain = unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode()
    plain = re.sub("gh|(?<=.)w", "", plain.replace("ph", "f").replace("x", "ks"))
    return re.sub(r"(.)\1+", r"\1", plain).translate(_SOUNDS)


DIGITS_BY_SOUND = {sound(word): str(value) for value, word in enumerate(SMALL[:10])}
