"""The forms that `itn` writes besides numbers. Whatever has two readings stays as spoken."""

from dataclasses import replace

from tritone_common.protocol.events import Partial
from tritone_common.transcript.written import addresses, codes, digit_strings, letters
from tritone_common.transcript.written.rewrites import Said, rewritten
from tritone_common.transcript.written.settled import settled

# In this order, since an address may hold spelled letters and digits.
_GRAMMARS = (codes.rewrites, letters.rewrites, digit_strings.rewrites, addresses.rewrites)


def with_written_forms(event: Said) -> Said:
    """Of a partial, only the stable part is written."""
    if isinstance(event, Partial):
        event = replace(event, stable=settled(event.text, event.stable))
    for grammar in _GRAMMARS:
        stop = event.stable if isinstance(event, Partial) else len(event.text)
        event = rewritten(event, (each for each in grammar(event.text) if each.stop <= stop))
    return event
