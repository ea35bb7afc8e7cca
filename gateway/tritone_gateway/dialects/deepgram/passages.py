"""A recording's `utterances` and `paragraphs`."""

import uuid
from collections.abc import Iterator, Sequence
from operator import itemgetter

from more_itertools import chunked, map_reduce, split_after, split_when

from tritone_common.protocol.events import Final
from tritone_common.transcript.text import ends_sentence, joined
from tritone_gateway.dialects.deepgram.results import Message, confidence_of, words_of

_PARAGRAPH_PAUSE_SECONDS = 2.0
_SENTENCES_IN_A_PARAGRAPH = 5

Words = Sequence[Message]


def utterances(finals: Sequence[Final], pause: float, filters: bool) -> list[Message]:
    """Those of all channels, in the order in which they began."""
    found = [
        {
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{channel} {words}")),
            "channel": channel,
            **_extent(words),
            "confidence": confidence_of(words),
            "transcript": _text(words),
            "words": words,
        }
        for channel, own in map_reduce(finals, lambda final: final.channel).items()
        for words in _turns(words_of(own, filters), pause)
    ]
    return sorted(found, key=itemgetter("start", "channel"))


def paragraphs(words: Words) -> Message:
    found, texts = [], []
    for turn in _turns(words, _PARAGRAPH_PAUSE_SECONDS):
        sentences = split_after(turn, lambda word: ends_sentence(word["punctuated_word"]))
        for own in chunked(sentences, _SENTENCES_IN_A_PARAGRAPH):
            said = [word for sentence in own for word in sentence]
            listed = [{"text": _text(s), "start": s[0]["start"], "end": s[-1]["end"]} for s in own]
            found.append({"sentences": listed, "num_words": len(said), **_extent(said)})
            speaker = f"Speaker {said[0]['speaker']}: " if "speaker" in said[0] else ""
            texts.append(f"\n{speaker}{_text(said)}")
    return {"transcript": "\n".join(texts), "paragraphs": found}


def _turns(words: Words, pause: float) -> Iterator[list[Message]]:
    return split_when(
        words, lambda a, b: b["start"] - a["end"] > pause or a.get("speaker") != b.get("speaker")
    )


def _extent(words: Words) -> Message:
    speaker = {"speaker": words[0]["speaker"]} if "speaker" in words[0] else {}
    return {"start": words[0]["start"], "end": words[-1]["end"], **speaker}


def _text(words: Words) -> str:
    return joined(word["punctuated_word"] for word in words)
