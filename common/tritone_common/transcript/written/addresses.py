"""E-mail and web addresses. Models write any mix of "john.smith" and "gmail dot com"."""

import re
from collections.abc import Iterator

from tritone_common.transcript.numerals import UNIT
from tritone_common.transcript.written.digit_strings import figures_of
from tritone_common.transcript.written.rewrites import Rewrite


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_SIGNS = {"dot": ".", "dash": "-", "hyphen": "-", "underscore": "_", "slash": "/", "colon": ":"}
# No name begins with these.
_PLAIN_WORD = _any(
    """a an the this that these those my your his her its our their it i you he she we they me us
    him them is was are were be been am has have had do does did not no yes and or but so if then
    also still just now only here there of in on at to for from with by as about up out off over
    all any some every each one more dot look looking looked shop work works working search sign
    log login available free online hosted listed registered found down back"""
)
_NAME = rf"(?!{_PLAIN_WORD} )[a-z0-9]+"
_LABEL = r"[a-z0-9]+(?:(?:-| dash | hyphen )[a-z0-9]+){0,4}"
_DOT = r"(?:\.|,? dot |(?<=www)\. | \.)"
_SURE_ENDING = rf"(?:(?:co|com|org|net|ac|gov|edu){_DOT}(?:uk|au|nz|in|jp|za|br)|com|org|edu|gov)"
_OTHER_ENDING = _any("net io info biz co ai app dev tv uk ca au de fr nl ie eu ch es cn jp")
_HOST = rf"(?:{_LABEL}{_DOT}){{1,4}}(?:{_SURE_ENDING}|{_OTHER_ENDING}|(?<=\.)(?:me|us|in|it))"
_END = r"(?![\w'’@-]|\.\w| dot \w)"
_WORDS_OF_A_NAME = rf"(?:{_NAME} ){{0,2}}?"

_USER = (
    rf"{_NAME}(?:(?:[._-]|,? (?:dot|dash|hyphen|underscore) )[a-z0-9]+"
    rf"| (?:\d+|zero|{UNIT})\b){{0,6}}"
)
# Models run a dot and a name together, as in "Dotsmith". Real names that begin so, such as
# Dotson, Dotterer, Dotzler and Dothard, are short or go on with one of these.
_JOINED_DOT = r"(?-i: Dot(?![tz]|seth|hard)(?=[a-z]{4}))"
_FIRST_NAME = r"(?-i:[A-Z][a-z]+ (?!Dot)(?=[A-Z][a-z]))"  # "John Dotson" has two readings
_IS = r"(?:['’]s|es| is| was|:|\?)[,.]?(?: (?:uh|um|yes|sure|it['’]s|it is)[,.]?){0,3}"
_NAMES_AN_ADDRESS = (
    rf"(?:\be-?mail(?: address)?(?:{_IS}| to| at|,)"
    r"|\b(?:(?:e-?mail|reach|contact|write to) (?:me|us|him|her|them) (?:at|on)"
    r"|(?:send|sent|forward|mail)(?: \w+){0,3} to|write to)) "
)
_NAMED_EMAIL = _pattern(
    rf"{_NAMES_AN_ADDRESS}(?P<address>"
    rf"(?P<user>(?:{_NAME}(?={_JOINED_DOT}) |{_FIRST_NAME})?{_USER})"
    rf",? (?P<at>at|and) (?P<host>{_WORDS_OF_A_NAME}(?={_NAME}\b){_HOST})){_END}"
)
_EMAIL = _pattern(
    rf"(?<![\w'’.@$-])(?P<user>{_USER})(?:,? at |@)(?P<host>(?={_NAME}\b){_HOST}){_END}"
)
_MAIL_PROVIDER = _pattern(r"(?:gmail|hotmail|outlook|icloud|protonmail|gmx)\.")
_OTHER_PROVIDER = _pattern(r"(?:yahoo|aol|live|msn)\.")
_ANSWERS = _pattern(r"(?:^|[.,?!:] |\b(?:it['’]s|it is|that['’]s|that is) )$")

_SCHEME = r"(?:https?(?: colon|:) ?(?:(?:forward )?slash (?:forward )?slash |//))"
_WEB = _pattern(
    rf"(?<![\w'’.@/-])(?P<scheme>{_SCHEME})?(?:(?P<www>www(?:{_DOT}| )){_WORDS_OF_A_NAME})?"
    rf"(?P<host>(?={_NAME}\b){_HOST}){_END}"
    rf"(?P<path>(?:(?: (?:forward )?slash |/){_LABEL}(?:{_DOT}(?:html?|php|pdf))?\b){{0,8}})"
)
_ENDS_SURELY = _pattern(rf"{_DOT}{_SURE_ENDING}$")
_NAMES_A_SITE = _pattern(rf"\b(?:(?:(?:web ?)?site|url|address|link){_IS}|visit|go to|online at) $")
# After any other word, the name may have begun earlier, as in "harper valley dot com".
_BEFORE_A_SITE = _pattern(
    r"(?:^|[.,?!:] |\b(?:at|on|to|from|via|is|was|it['’]s|that['’]s|visit|try|use|see|and|or) )$"
)
_AN_ERA = _pattern(r" (?:boom|bubble|bust|crash|era|days|compan|start-?up|stock|million)")
_LOOK_BACK = 48  # characters


def rewrites(text: str) -> Iterator[Rewrite]:
    done = 0
    # Of those that overlap, the one that begins first has the whole address.
    for each in sorted([*_emails(text), *_sites(text)], key=lambda e: (e.start, -e.stop)):
        if each.start >= done:
            done = each.stop
            yield each


def _emails(text: str) -> Iterator[Rewrite]:
    for found in _NAMED_EMAIL.finditer(text):
        user, host = _written(re.sub(_JOINED_DOT, " dot ", found["user"])), _written(found["host"])
        is_at = found["at"].lower() == "at" or _MAIL_PROVIDER.match(host)  # models write "and"
        if is_at and not re.fullmatch(_HOST, user):
            yield Rewrite(*found.span("address"), f"{user}@{host}")
    for found in _EMAIL.finditer(text):
        user, host = _written(found["user"]), _written(found["host"])
        if "@" in found[0] or _is_a_mailbox(user, host, _before(found)):
            yield Rewrite(*found.span(), f"{user}@{host}")


def _is_a_mailbox(user: str, host: str, before: str) -> bool:
    """Unlike "Sarah at example.org", who may work there, or "the iPhone 15 at apple.com"."""
    if not re.search("[a-z]", user) or re.fullmatch(_HOST, user):
        return False
    if re.search(r"[a-z]{2}[._]\w|\w[._][a-z]{2}", user):
        return True
    is_provider = _MAIL_PROVIDER.match(host) or (_OTHER_PROVIDER.match(host) and user[-1].isdigit())
    return bool(is_provider and _ANSWERS.search(before))


def _sites(text: str) -> Iterator[Rewrite]:
    for found in _WEB.finditer(text):
        before, is_spoken = _before(found), " " in found["host"]
        is_sure = found["scheme"] or found["www"] or not is_spoken or _NAMES_A_SITE.search(before)
        is_likely = _ENDS_SURELY.search(found["host"]) and _BEFORE_A_SITE.search(before)
        if " " in found[0] and (is_sure or is_likely) and not _AN_ERA.match(text, found.end()):
            said = re.sub(r"(?i)www (?!dot |\.)", "www.", found[0])
            yield Rewrite(*found.span(), _written(said))


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - _LOOK_BACK, 0) : found.start()]


def _written(said: str) -> str:
    words = said.lower().replace(",", "").replace("forward slash", "slash").split()
    return "".join(
        _SIGNS.get(word) or (index and len(word) > 2 and figures_of(word)) or word
        for index, word in enumerate(words)
    )
