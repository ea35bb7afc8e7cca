"""OpenAI's `diarized_json`: its segments, and the clips that give speakers their names."""

import base64
import binascii
import re
from string import ascii_uppercase
from typing import Any

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.events import Final
from tritone_gateway.dialects.interface import Fields
from tritone_gateway.dialects.settings import listed

MAX_KNOWN_SPEAKERS = 4  # as at OpenAI
MAX_NAME_CHARACTERS = 256

_LETTERS = [*ascii_uppercase, *(f"A{letter}" for letter in ascii_uppercase)]


class Speakers:
    def __init__(self, fields: Fields) -> None:
        known = listed(fields, "known_speaker_names")
        self.clips = list(map(_clip, listed(fields, "known_speaker_references")))
        if len(known) != len(self.clips) or len(known) > MAX_KNOWN_SPEAKERS:
            raise invalid_argument(
                f"give up to {MAX_KNOWN_SPEAKERS} known_speaker_names, "
                "and as many known_speaker_references"
            )
        if not all(0 < len(name) <= MAX_NAME_CHARACTERS for name in known):
            raise invalid_argument(f"a speaker's name has 1 to {MAX_NAME_CHARACTERS} characters")
        self._names = [*known, *(letter for letter in _LETTERS if letter not in known)]

    def segment(self, number: int, final: Final) -> dict[str, Any]:
        return {
            "type": "transcript.text.segment",
            "id": f"seg_{number}",
            "start": final.start,
            "end": final.end,
            "text": final.text,
            "speaker": self._names[final.speaker or 0],
        }


def _clip(url: str) -> bytes:
    head, _, data = url.partition(",")
    try:
        if re.fullmatch("data:.*;base64", head):
            return base64.b64decode(data)
    except (binascii.Error, ValueError):
        pass
    raise invalid_argument("known_speaker_references must be data URLs: data:audio/wav;base64,...")
