"""Languages, which go by the codes and the English names that Whisper gives them."""

import re

AUTO = "auto"  # asks for the language to be detected

_TABLE = """
af:afrikaans am:amharic ar:arabic as:assamese az:azerbaijani ba:bashkir be:belarusian bg:bulgarian
bn:bengali bo:tibetan br:breton bs:bosnian ca:catalan cs:czech cy:welsh da:danish de:german el:greek
en:english es:spanish et:estonian eu:basque fa:persian fi:finnish fo:faroese fr:french gl:galician
gu:gujarati ha:hausa haw:hawaiian he:hebrew hi:hindi hr:croatian ht:haitian_creole hu:hungarian
hy:armenian id:indonesian is:icelandic it:italian ja:japanese jw:javanese ka:georgian kk:kazakh
km:khmer kn:kannada ko:korean la:latin lb:luxembourgish ln:lingala lo:lao lt:lithuanian lv:latvian
mg:malagasy mi:maori mk:macedonian ml:malayalam mn:mongolian mr:marathi ms:malay mt:maltese
my:myanmar ne:nepali nl:dutch nn:nynorsk no:norwegian oc:occitan pa:punjabi pl:polish ps:pashto
pt:portuguese ro:romanian ru:russian sa:sanskrit sd:sindhi si:sinhala sk:slovak sl:slovenian
sn:shona so:somali sq:albanian sr:serbian su:sundanese sv:swedish sw:swahili ta:tamil te:telugu
tg:tajik th:thai tk:turkmen tl:tagalog tr:turkish tt:tatar uk:ukrainian ur:urdu uz:uzbek
vi:vietnamese yi:yiddish yo:yoruba yue:cantonese zh:chinese
"""

LANGUAGE_NAMES = dict(entry.replace("_", " ").split(":") for entry in _TABLE.split())

_OTHER_NAMES = """
bangla:bn bokmal:no bokmål:no burmese:my castilian:es farsi:fa filipino:tl flemish:nl haitian:ht
letzeburgesch:lb mandarin:zh mandarin_chinese:zh moldavian:ro moldovan:ro panjabi:pa pushto:ps
simplified_chinese:zh-Hans sinhalese:si slovene:sl traditional_chinese:zh-Hant valencian:ca
"""
_TAGS = {name: code for code, name in LANGUAGE_NAMES.items()}
_TAGS |= dict(entry.replace("_", " ").split(":") for entry in _OTHER_NAMES.split())
_WHISPERS_CODES = {"fil": "tl", "jv": "jw", "nb": "no"}  # where they are not the standard ones
_TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,3}")


def language_tag(text: str) -> str | None:
    """The tag for a name or for any standard tag, in any case. No text gives None.

    "Hebrew", "iw" and "HEB" all give "he", and "zh_tw" gives "zh-TW".
    """
    name = " ".join(text.lower().replace("_", " ").split())
    if name in ("", AUTO, "und"):
        return AUTO if name else None
    if name in _TAGS or name in LANGUAGE_NAMES:
        return _TAGS.get(name, name)
    if not _TAG.fullmatch(text := text.strip()):
        raise ValueError('must be a language tag such as "en" or "zh-TW", or a name in English')
    import langcodes  # its tables would take 4 MB in each of a node's processes

    try:
        tag: str = langcodes.standardize_tag(text, macro=True)
    except ValueError:  # the subtags are not standard, but the language may be
        tag = text.replace("_", "-").lower()
    code, dash, rest = tag.partition("-")
    return _WHISPERS_CODES.get(code, code) + dash + rest
