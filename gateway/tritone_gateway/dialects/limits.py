"""The lengths of other protocols' settings, which may be kept or echoed as they were given."""

from typing import Annotated

from msgspec import Meta

from tritone_common.protocol.errors import invalid_argument
from tritone_common.protocol.hotwords import MAX_HOTWORDS

MAX_FIELD_CHARACTERS = 1_024  # of any setting that has no limit of its own
MAX_LANGUAGES = 256
MAX_TAG_CHARACTERS = 256

Text = Annotated[str, Meta(max_length=MAX_FIELD_CHARACTERS)]
Languages = Annotated[list[Annotated[str, Meta(max_length=64)]], Meta(max_length=MAX_LANGUAGES)]
Phrases = Annotated[list[Text], Meta(max_length=MAX_HOTWORDS)]


def check_length(name: str, value: object) -> None:
    if len(str(value)) > MAX_FIELD_CHARACTERS:
        raise invalid_argument(f"{name} may have at most {MAX_FIELD_CHARACTERS:,} characters")
