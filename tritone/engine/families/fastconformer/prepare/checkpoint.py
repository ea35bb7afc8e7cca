"""Reads a FastConformer as the Hugging Face hub stores it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from huggingface_hub import repocard
from msgspec import Struct

from tritone.engine.decoding.scripts import script_of, scripts_in
from tritone.engine.errors import SetupError
from tritone.engine.families.fastconformer.detect import CARD, PROCESSOR, STREAMING
from tritone.engine.families.fastconformer.spec import TOKENIZER, Spec
from tritone.engine.families.hub_format import HubModel
from tritone_common.protocol.languages import AUTO, LANGUAGE_NAMES, language_tag

_USUAL_LOOKAHEAD = 6  # frames, which make a chunk of 560 ms

# Those that Nemotron 3.5's card says it transcribes. Its table of prompts also has spare slots, and
# languages that need fine-tuning.
_TRAINED_LOCALES = """ar-AR bg-BG cs-CZ da-DK de-DE en-US en-GB es-US es-ES et-EE fi-FI fr-FR fr-CA
hi-IN hr-HR hu-HU it-IT ja-JP ko-KR nb-NO nl-NL pl-PL pt-BR pt-PT ro-RO ru-RU sk-SK sv-SE tr-TR
uk-UA vi-VN zh-CN"""
_TRAINED_LANGUAGES = 28

# What the graphs are written for. `transformers` has settings for these, with the same defaults.
_ENCODER_ASSUMES: dict[str, object] = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": 8,
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}
_JOINER_ASSUMES: dict[str, object] = {"hidden_act": "relu"}
_FEATURES_ASSUME: dict[str, object] = {
    "sampling_rate": 16_000,
    "hop_length": 160,
    "win_length": 400,
    "n_fft": 512,
    "preemphasis": 0.97,
}


class EncoderConfig(Struct, frozen=True):
    """With the defaults of `transformers`."""

    hidden_size: int = 1024
    num_hidden_layers: int = 24
    num_attention_heads: int = 8
    num_mel_bins: int = 80
    scale_input: bool = True
    sliding_window: int = 71
    default_num_lookahead_tokens: int = 13


class Checkpoint(HubModel):
    def __init__(self, files: Sequence[Path]) -> None:
        super().__init__(files)
        if TOKENIZER not in self.files:
            raise SetupError(f"the model has no {TOKENIZER}")
        self._processor = self.json(PROCESSOR)
        for given, assumed in [
            (self.config["encoder_config"], _ENCODER_ASSUMES),
            (self.config, _JOINER_ASSUMES),
            (self._processor.get("feature_extractor", {}), _FEATURES_ASSUME),
        ]:
            for name, value in assumed.items():
                if given.get(name, value) != value:
                    raise SetupError(f"its {name} is {given[name]}, and only {value} is supported")
        self.encoder = msgspec.convert(self.config["encoder_config"], EncoderConfig)
        self.spec = self._spec()

    @property
    def durations(self) -> list[int]:
        """In frames. Only TDT has any."""
        is_tdt = self.config["model_type"] == "parakeet_tdt"
        return list(self.config.get("durations", range(5))) if is_tdt else []

    def _spec(self) -> Spec:
        config, symbols, prompts = self.config, self._symbols(), self._prompts()
        is_ctc = config["model_type"] == "parakeet_ctc"
        spoken = (tag.partition("-")[0] for tag in prompts if tag != AUTO)
        return Spec(
            symbols=symbols,
            blank=config["pad_token_id" if is_ctc else "blank_token_id"],
            bins=self.encoder.num_mel_bins,
            languages=sorted({*spoken} or self._listed_languages() or _written_in(symbols)),
            # Its output, and the two states of each LSTM layer.
            state_width=0
            if is_ctc
            else (1 + 2 * config["num_decoder_layers"]) * config["decoder_hidden_size"],
            most_tokens_a_frame=config.get("max_symbols_per_step", 10),
            chunk=self._lookahead() + 1 if config["model_type"] in STREAMING else 0,
            prompts=prompts,
        )

    def _symbols(self) -> list[str]:
        stored = self.json(TOKENIZER)
        vocabulary = stored["model"]["vocab"]
        if isinstance(vocabulary, list):  # a unigram model lists each piece with its score
            vocabulary = {piece: token for token, (piece, _) in enumerate(vocabulary)}
        symbols = {token: piece for piece, token in vocabulary.items()}
        symbols |= {each["id"]: each["content"] for each in stored["added_tokens"]}
        return [symbols.get(token, "") for token in range(self.config["vocab_size"])]

    def _lookahead(self) -> int:
        trained = self._processor.get("supported_num_lookahead_tokens", ())
        usual = _USUAL_LOOKAHEAD in trained
        return _USUAL_LOOKAHEAD if usual else self.encoder.default_num_lookahead_tokens

    def _prompts(self) -> dict[str, int]:
        if "prompt_projector.linear_1.weight" not in self:
            return {}
        if not (listed := self._processor.get("prompt_dictionary")):
            raise SetupError(f"it needs a {PROCESSOR} with a prompt_dictionary")
        trained = {listed.get(name) for name in [AUTO, *_TRAINED_LOCALES.split()]}
        # The original's card lists untrained languages too. A fine-tune's is a shorter list.
        tuned = own if len(own := self._listed_languages()) < _TRAINED_LANGUAGES else set()
        tagged = [(tag, prompt) for name, prompt in listed.items() for tag in _tags([name])]
        prompts = {tag: prompt for tag, prompt in tagged if prompt in trained}
        tuned -= {tag.partition("-")[0] for tag in prompts}
        prompts |= {tag: prompt for tag, prompt in tagged if tag.partition("-")[0] in tuned}
        for tag, prompt in list(prompts.items()):  # a language alone means its first region
            prompts.setdefault(tag.partition("-")[0], prompt)
        return {AUTO: self.config.get("default_prompt_id", 101)} | prompts

    def _listed_languages(self) -> set[str]:
        listed: object = []
        with suppress(Exception):  # the card is optional, and people edit it
            listed = (repocard.metadata_load(self.files[CARD]) or {})["language"]
        # YAML reads Norwegian's "no" as false.
        names = [each or "no" for each in listed] if isinstance(listed, list) else [listed]
        return {tag.partition("-")[0] for tag in _tags(map(str, names))}


def _tags(names: Iterable[str]) -> list[str]:
    tags = []
    for name in names:
        with suppress(ValueError):
            tags.append(language_tag(name))
    return [tag for tag in tags if tag]


def _written_in(symbols: Sequence[str]) -> set[str]:
    """The languages that a vocabulary could be for."""
    scripts = set().union(*map(scripts_in, symbols))
    if all(letter.isascii() for letter in "".join(symbols) if letter.isalpha()):
        return {"en"}
    return (
        set() if "" in scripts else {each for each in LANGUAGE_NAMES if script_of(each) in scripts}
    )
