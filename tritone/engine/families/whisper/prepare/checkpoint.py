"""Reads a Whisper model as the Hugging Face hub stores it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from tritone.engine.audio import Floats
from tritone.engine.errors import SetupError
from tritone.engine.families.whisper.detect import SPLIT_TOKENIZER, WEIGHTS, read_json
from tritone.engine.families.whisper.spec import Spec
from tritone.engine.types import Build
from tritone_common.languages import language_tag

_LANGUAGE_TOKEN = re.compile(r"<\|([a-z]{2,3})\|>")
_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"  # GPT-2's split
_ENGLISH_ONLY_VOCABULARY = 51_864


class Checkpoint:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files = {path.name: path for path in files}
        self.config = self._json("config.json")
        self._generation = self.config | self._json("generation_config.json")
        shards: list[Any] = [
            safe_open(path, "np") for path in files if WEIGHTS.fullmatch(path.name)
        ]
        self._shards = {name: shard for shard in shards for name in shard.keys()}  # noqa: SIM118
        self.tokenizer, self.pieces, self._special = self._read_tokenizer()

    def __getitem__(self, name: str) -> Floats:
        for key in (f"model.{name}", name):
            if key in self._shards:
                return np.asarray(self._shards[key].get_tensor(key), np.float32)
        raise SetupError(f"the Whisper weights lack {name}")

    @property
    def output_embedding(self) -> str:
        """The name of its weight."""
        untied = "proj_out.weight" in self._shards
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
        return listed or [(a, b) for a in range(layers // 2, layers) for b in range(heads)]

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
        generation = self._json("generation_config.json")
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
        if "tokenizer.json" in self._files:
            stored = self._json("tokenizer.json")
            vocabulary, merges = stored["model"]["vocab"], stored["model"]["merges"]
            added = {token["content"]: token["id"] for token in stored["added_tokens"]}
        elif self._files.keys() >= set(SPLIT_TOKENIZER):
            vocabulary, added = self._json("vocab.json"), self._json("added_tokens.json")
            lines = self._files["merges.txt"].read_text("utf-8").splitlines()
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

    def _json(self, name: str) -> dict[str, Any]:
        return read_json(self._files[name]) if name in self._files else {}


# Byte-level BPE writes a printable byte as itself, and the others as the characters from 256 up.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = dict(enumerate(sorted(set(range(256)) - set(_PRINTABLE)), start=256))


def _token_bytes(token: str) -> bytes:
    return token.translate(_BYTES).encode("latin-1")
