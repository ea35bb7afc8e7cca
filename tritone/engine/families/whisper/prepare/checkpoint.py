"""Reads a Whisper model as the Hugging Face hub stores it."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from tritone.engine.errors import SetupError
from tritone.engine.families.hub_format import HubModel
from tritone.engine.families.whisper.detect import SPLIT_TOKENIZER
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.types import Build
from tritone_common.protocol.languages import language_tag

_LANGUAGE_TOKEN = re.compile(r"<\|([a-z]{2,3})\|>")
_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"  # GPT-2's split
_ENGLISH_ONLY_VOCABULARY = 51_864
_MOST_GUESSED_HEADS = 72  # all of each head's attention is kept until its segment has been read


class Checkpoint(HubModel):
    def __init__(self, files: Sequence[Path]) -> None:
        super().__init__(files)
        self._generation = self.config | self.json("generation_config.json")
        self.tokenizer, self.pieces, self._special = self._read_tokenizer()

    @property
    def output_embedding(self) -> str:
        """The name of its weight."""
        untied = "proj_out.weight" in self
        return "proj_out.weight" if untied else "decoder.embed_tokens.weight"

    @property
    def suppressed(self) -> list[int]:
        return list(self._generation.get("suppress_tokens") or [])

    @property
    def alignment_heads(self) -> list[tuple[int, int]]:
        """The (layer, head) pairs whose attention follows the speech."""
        layers, heads = self.config["decoder_layers"], self.config["decoder_attention_heads"]
        # A distilled model may still list the heads of its teacher.
        listed = [(a, b) for a, b in self._generation.get("alignment_heads") or [] if a < layers]
        upper = [(a, b) for a in range(layers // 2, layers) for b in range(heads)]
        return listed or upper[:: math.ceil(len(upper) / _MOST_GUESSED_HEADS)]

    def spec(self, build: Build) -> Spec:
        special = self._special
        languages = {
            match[1]: token
            for name, token in special.items()
            if (match := _LANGUAGE_TOKEN.fullmatch(name))
        }
        if self.config["vocab_size"] <= _ENGLISH_ONLY_VOCABULARY:
            languages = {}
        return Spec(
            mel_bins=self.config["num_mel_bins"],
            width=self.config["d_model"],
            decoder_layers=self.config["decoder_layers"],
            decoder_heads=self.config["decoder_attention_heads"],
            max_tokens=self.config["max_target_positions"],
            end=special["<|endoftext|>"],
            start=special["<|startoftranscript|>"],
            transcribe=special["<|transcribe|>"],
            no_timestamps=special["<|notimestamps|>"],
            no_speech=special.get("<|nospeech|>") or special["<|nocaptions|>"],
            languages=languages,
            never_first=self._generation.get("begin_suppress_tokens") or [],
            precision=build.precision,
            full_window=build.full_window,
            language=self._fixed_language(languages) if languages else None,
        )

    def _fixed_language(self, languages: dict[str, int]) -> str | None:
        """Fine-tuning can ruin language detection, so such a model names its language."""
        # Not from config.json, where OpenAI's multilingual models name English.
        generation = self.json("generation_config.json")
        if isinstance(name := generation.get("language"), str):
            with suppress(ValueError):
                code = (language_tag(name.strip("<|>")) or "").partition("-")[0]
                if code in languages or not code:
                    return code or None
            raise SetupError(f"generation_config.json names {name!r}, a language that it lacks")
        forced = dict(generation.get("forced_decoder_ids") or []).get(1)
        return next((code for code, token in languages.items() if token == forced), None)

    def _read_tokenizer(self) -> tuple[Tokenizer, list[bytes], dict[str, int]]:
        """A tokenizer of plain text, the bytes of each token, and the special tokens' ids."""
        if "tokenizer.json" in self.files:
            stored = self.json("tokenizer.json")
            vocabulary, merges = stored["model"]["vocab"], stored["model"]["merges"]
            added = {token["content"]: token["id"] for token in stored["added_tokens"]}
        elif self.files.keys() >= set(SPLIT_TOKENIZER):
            vocabulary, added = self.json("vocab.json"), self.json("added_tokens.json")
            lines = self.files["merges.txt"].read_text("utf-8").splitlines()
            merges = [line for line in lines if line and not line.startswith("#version")]
        else:
            raise SetupError("the Whisper model has no tokenizer.json")
        pairs: list[Any] = [
            tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in merges
        ]
        tokenizer = Tokenizer(models.BPE(vocabulary, pairs, byte_level=True))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORDS), "isolated")
        pieces = [_token_bytes(token) for token in sorted(vocabulary, key=vocabulary.get)]
        return tokenizer, pieces, {k: v for k, v in (vocabulary | added).items() if "<|" in k}


# Byte-level BPE writes a printable byte as itself, and the others as the characters from 256 up.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = dict(enumerate(sorted(set(range(256)) - set(_PRINTABLE)), start=256))


def _token_bytes(token: str) -> bytes:
    return token.translate(_BYTES).encode("latin-1")
