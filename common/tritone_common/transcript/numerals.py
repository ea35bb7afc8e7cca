"""The words and characters in which English and Mandarin numbers are spoken."""

SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
ROUND = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
SCALES = {"trillion": 10**12, "billion": 10**9, "million": 10**6, "thousand": 1000}

_IRREGULAR = {"one": "first", "two": "second", "three": "third", "five": "fifth"}
_IRREGULAR |= {"eight": "eighth", "nine": "ninth", "twelve": "twelfth"}
ORDINALS = {
    _IRREGULAR.get(word) or (word[:-1] + "ie" if word[-1] == "y" else word) + "th": word
    for word in SMALL[1:] + ROUND
}

# Patterns, for text in lower case and without hyphens.
UNIT = f"(?:{'|'.join(SMALL[1:10])})"
TENS = f"(?:{'|'.join(ROUND)})"
SCALE = f"(?:hundred|{'|'.join(SCALES)})"
ORDINAL = f"(?:{'|'.join(ORDINALS)})"
TEN_TO_99 = f"(?:{TENS}(?: {UNIT})?|{'|'.join(SMALL[10:])})"
ONE_TO_99 = f"(?:{TEN_TO_99}|{UNIT})"
MONTHS = "january february march april may june july august september october november december"
