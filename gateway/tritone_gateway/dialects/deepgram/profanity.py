"""Deepgram's `profanity_filter`, for English."""

import re

_PROFANE = re.compile(
    r"\b(?:\w*fuck\w*|(?:bull|horse|dip|ape|bat)?shit(?:s|e|ty|tier|tiest|ting|ted|head\w*|hole\w*)?"
    r"|(?:dumb|jack|smart)?ass(?:es)?|(?:ass|arse)(?:hole|wipe)s?|arse|bitch(?:es|y|ing|ed)?"
    r"|bastards?|cunts?|twats?|wank(?:ers?|ing)?|dickheads?|cocksuck\w+|pricks?|pussy|bollocks"
    r"|piss(?:ed|es|ing)?|(?:god ?)?dam(?:n|ned|nit|mit)|sluts?|whores?|douche(?:bag)?s?|tits"
    r"|fag(?:got)?s?|nigg(?:er|a)s?|kikes?|spics?|retard(?:s|ed)?)\b",
    re.IGNORECASE,
)


def without_profanity(text: str) -> str:
    return _PROFANE.sub("****", text)
