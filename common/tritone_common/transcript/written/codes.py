"""Letters among digits: British and Canadian postcodes, and codes that are named as such."""

import re
from collections.abc import Iterator

from tritone_common.transcript.written.digit_strings import DIGIT_WORD, figures_of
from tritone_common.transcript.written.rewrites import Rewrite

_PIECE = (
    rf"(?:(?i:(?:double )?(?:{DIGIT_WORD}|[a-z]))|[A-Z]{{2,3}}"
    r"|(?=[A-Za-z]{0,3}\d)[A-Za-z\d]{1,8})(?![\w'’])"
)
# It ends its clause, so that no "a" or "one" of the next words is taken into it.
_RUN = re.compile(
    rf"(?<![\w'’$€£.-])(?!(?:IS|IT|AND|MY|THE) ){_PIECE}(?:(?:,? |-){_PIECE}){{0,15}}"
    r"(?=$|[.,?!](?!\w)| (?i:and|but|in|please|thanks)\b)",
    re.ASCII,
)
_POSTCODE = re.compile(r"([A-Z]{1,2}\d[A-Z\d]?)(\d[ABD-HJLNP-UW-Z]{2})|([A-Z]\d[A-Z])(\d[A-Z]\d)")
_IS = r"(?: number)?(?:['’]s| is| was|:|\? it['’]s|\? it is|\?)?,? $"
_NAMES_A_POSTCODE = re.compile(rf"\bpost(?:al)?[ -]?code{_IS}", re.IGNORECASE)
_NAMES_A_CODE = re.compile(
    rf"\b(?:code|reference|confirmation|booking|plate|serial|policy|id){_IS}", re.IGNORECASE
)
_ANSWERS = re.compile(r"(?:(?:yes|sure|okay),? )?(?:it['’]s |it is |that['’]s )?", re.IGNORECASE)
_LEAST_CHARACTERS = 4


def rewrites(text: str) -> Iterator[Rewrite]:
    for run in _RUN.finditer(text):
        before, pieces = text[: run.start()], re.findall(_PIECE, run[0], re.ASCII)
        code = "".join(map(_characters, pieces))
        is_answer = _ANSWERS.fullmatch(before) and len(text) - run.end() <= 1 and len(pieces) > 2
        if _NAMES_A_POSTCODE.search(before) or is_answer:
            # "Oh" is a zero wherever a postcode can have no letter O.
            if found := _POSTCODE.fullmatch(code) or _POSTCODE.fullmatch(code.replace("O", "0")):
                yield Rewrite(*run.span(), " ".join(filter(None, found.groups())))
        elif _NAMES_A_CODE.search(before) and _is_plain_code(code, run[0]):
            yield Rewrite(*run.span(), code)


def _characters(piece: str) -> str:
    said = piece.lower().removeprefix("double ")
    written = "O" if said in ("o", "oh") else figures_of(said) or said.upper()
    return written * (1 if said == piece.lower() else 2)


def _is_plain_code(code: str, said: str) -> bool:
    """An O may be a letter or a zero, and a hyphen may belong to the code."""
    is_mixed = not (code.isalpha() or code.isdecimal())
    is_parted = " " in said and "-" not in said and not said.startswith("a ")
    return is_mixed and is_parted and len(code) >= _LEAST_CHARACTERS and "O" not in code
