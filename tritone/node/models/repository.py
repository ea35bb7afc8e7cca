"""Writes a model repository that a stock `tritonserver` loads with no network."""

import math
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import msgspec
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

import tritone
from tritone.engine.errors import SetupError
from tritone.engine.stages.served import Served, ServedModel
from tritone.engine.stages.streams import IDLE_SECONDS
from tritone.engine.types import Build, Precision
from tritone.node import layout
from tritone.node.models.aliases import Alias
from tritone.node.models.prepare import (
    Prepared,
    prepare_model,
    prepare_punctuation,
    prepare_speakers,
    prepare_turn_model,
    prepare_vad,
)
from tritone.node.process.hardware import choose_gpus, count_cores
from tritone.node.settings import Models
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.options import Options

Config = Any  # Triton's ModelConfig message
Place = Callable[[Path, Path], object]  # puts a file into the repository

_EXTRA_MODEL = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]{0,63})=(.+)")

_CPU_BATCH_SIZE = 32
_GPU_BATCH_SIZE = 64
_MOST_CPU_INSTANCES = 4
_MOST_THREADS = 8
_STREAMS_OF_A_STAGE = 128  # which keep three quarters of a core busy
_CORES_FOR_A_STAGE = 4  # the others go to the recognizer, Triton and the gateway
_INSTANCES_BYTES = 2 << 30  # by default, instances times the size of the models' files

# A refused sequence holds a batcher slot until its end. With none free, the next would wait.
_SPARE_SEQUENCES = 4096


@dataclass(frozen=True)
class Contents:
    """Everything that goes into a repository, fetched and prepared."""

    choices: Models
    live: Prepared
    final: Prepared
    extras: dict[str, Prepared]
    voice: Path
    punctuation: Path | None
    speakers: Prepared | None
    turn: Path | None
    gpus: list[int]
    aliases: list[Alias]
    summary: str


def gather(choices: Models, runs_here: bool) -> Contents:
    gpus, device = choose_gpus(choices.device, runs_here)
    precision = choices.precision.replace("auto", "fp16" if gpus else "int8")
    if gpus and precision == "int8":
        raise SetupError("--precision int8 is for the CPU: on a GPU use fp16 or fp32")
    if choices.fixed_shapes and precision == "int8":
        raise SetupError("--fixed-shapes is for a GPU: to try it on the CPU, add --precision fp32")
    for_gpu = bool(gpus) or choices.fixed_shapes
    build = Build(cast(Precision, precision), choices.full_window, for_gpu)
    sources = _extra_sources(choices)
    speakers = prepare_speakers(choices.speaker_model) if choices.speaker_model else None
    turn = prepare_turn_model(choices.turn_model) if choices.turn_model else None
    live = prepare_model(choices.model, build)
    final = prepare_model(choices.final_model, build) if choices.final_model else live
    if taken := sources.keys() & {live.name, final.name}:
        raise SetupError(f"--extra-model {min(taken)} is already the name of a model")
    extras = {name: prepare_model(source, build) for name, source in sources.items()}
    punctuation = None
    if choices.punctuation_model:  # the detokenizer runs it on the CPU
        punctuation = prepare_punctuation(
            choices.punctuation_model, Build("int8" if gpus else build.precision)
        )
    streams = live.traits.chunks is not None
    names = f"{_title(live)}, then {_title(final)}," if choices.final_model else _title(live)
    names += "".join(f" and {_title(model)} as {name}" for name, model in extras.items())
    return Contents(
        choices,
        live,
        final,
        extras,
        prepare_vad(choices.vad_model),
        punctuation,
        speakers,
        turn,
        gpus,
        [Alias.parse(text, streams) for text in dict.fromkeys(choices.aliases)],
        f"{names} in {precision} on {device}"
        + (f", with {speakers.name} for speakers" if speakers else ""),
    )


def _extra_sources(choices: Models) -> dict[str, str]:
    sources: dict[str, str] = {}
    for text in choices.extra_models:
        if not (match := _EXTRA_MODEL.fullmatch(text)):
            raise SetupError(
                "--extra-model takes NAME=SOURCE, where NAME has up to 64 letters, digits, "
                f"dots, hyphens and underscores, not {text!r}"
            )
        if sources.setdefault(match[1], match[2]) != match[2]:
            raise SetupError(f"--extra-model {match[1]} is given twice")
    return sources


def _title(model: Prepared) -> str:
    return f"{model.name} (with {caveat})" if (caveat := model.traits.caveat) else model.name


def write_repository(contents: Contents, target: Path, place: Place | None = None) -> None:
    """Write into `target`, which must be new or empty. It appears whole or not at all."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise SetupError(f"{target} already exists: give a new or empty folder")
    made, place = not target.exists(), place or _copying_once()
    try:
        shutil.copytree(
            _template(), target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
        )
        _write_ensemble(contents, target, "asr", contents.live, place)
        _write_ensemble(contents, target, "offline", contents.final, place)
        for alias in contents.aliases:
            _write_alias(alias, target)
    except BaseException as error:
        for written in [target] if made else target.iterdir():
            shutil.rmtree(written, ignore_errors=True)
        if isinstance(error, OSError):
            raise SetupError(f"cannot write {target}: {error}") from None
        raise


def _copying_once() -> Place:
    """A file's further copies are hard links, since several stages need a model's small files."""
    copies: dict[Path, Path] = {}

    def place(source: Path, target: Path) -> None:
        try:
            target.hardlink_to(copies[source])
        except (KeyError, OSError):  # some file systems have no hard links
            copies[source] = shutil.copyfile(source, target)

    return place


def _write_ensemble(
    contents: Contents, target: Path, prefix: str, model: Prepared, place: Place
) -> None:
    choices, is_live = contents.choices, prefix == "asr"
    describe = partial(
        ServedModel.of,
        speaker_model=contents.speakers.name if contents.speakers else None,
        adds_punctuation=bool(contents.punctuation),
        has_turn_model=bool(contents.turn),
    )
    final = describe(contents.final.name, contents.final.traits)
    served = Served(
        describe(model.name, model.traits),
        final if is_live and choices.final_model else None,
        choices.max_streams,
        choices.language,
        [describe(name, each.traits, each.name) for name, each in contents.extras.items()],
        choices.redact or msgspec.UNSET,
    )
    try:
        served.settle(Options())
    except TritoneError as refusal:
        raise SetupError(f"--{refusal.message}") from None
    extras = {f"{layout.EXTRA}/{name}": each for name, each in contents.extras.items()}
    models = {layout.MODEL: model, **extras}
    if served.final_model:
        models[layout.FINAL] = contents.final
    for stage in ("features", "recognizer", "detokenizer"):
        folder = target / f"{prefix}_{stage}"
        config = _read_config(folder)
        config.max_batch_size = choices.max_batch_size or (
            _GPU_BATCH_SIZE if contents.gpus else _CPU_BATCH_SIZE
        )
        if stage != "recognizer":
            _place_stage_instances(config, choices, is_live)
        if config.HasField("sequence_batching"):
            sequences = choices.max_streams + _SPARE_SEQUENCES
            config.sequence_batching.oldest.max_candidate_sequences = sequences
        parameters: dict[str, object] = {"format": layout.FORMAT}
        if stage != "recognizer" or is_live:  # the other only relays to that one
            for name, each in models.items():
                _place_folder(each.folder, folder / "1" / name, place, stage == "recognizer")
        if stage == "features":
            place(contents.voice, folder / "1" / layout.VAD)
            if contents.turn:
                place(contents.turn, folder / "1" / layout.TURN)
            parameters["offer"] = msgspec.json.encode(served, order="sorted").decode()
        elif stage == "recognizer" and is_live:
            if contents.speakers:
                _place_folder(contents.speakers.folder, folder / "1" / layout.SPEAKERS, place, True)
            parameters["threads"] = _place_instances(config, contents, models.values())
            parameters["max_streams"] = choices.max_streams
            if choices.fixed_shapes:
                parameters["fixed_shapes"] = True
        elif stage == "detokenizer" and contents.punctuation:
            _place_folder(contents.punctuation, folder / "1" / layout.PUNCTUATION, place, True)
        for name, value in parameters.items():
            config.parameters[name].string_value = str(value)
        _write_config(config, folder)


def _place_stage_instances(config: Config, choices: Models, is_live: bool) -> None:
    """Set the instances of a features stage or a detokenizer."""
    needed = math.ceil(choices.max_streams / _STREAMS_OF_A_STAGE)
    count = choices.stage_instances or max(1, min(needed, count_cores() // _CORES_FOR_A_STAGE))
    config.instance_group[0].count = count
    if is_live and count > 1:  # each stream must keep to the instance that has its state
        config.sequence_batching.max_sequence_idle_microseconds = IDLE_SECONDS * 1_000_000


def _place_instances(config: Config, contents: Contents, models: Iterable[Prepared]) -> int:
    """Set the recognizer's instances, and return the threads of each."""
    choices, group = contents.choices, config.instance_group[0]
    if contents.gpus:
        group.kind, group.count = group.KIND_GPU, choices.instances or 1
        group.gpus.extend(contents.gpus)
        return choices.threads or 1
    # Small models scale better over processes. Large ones need threads, to answer in time.
    cores = count_cores()
    affordable = min(_MOST_CPU_INSTANCES, _INSTANCES_BYTES // sum(each.size for each in models))
    group.count = choices.instances or max(1, min(cores // (choices.threads or 1), affordable))
    return choices.threads or max(1, min(cores // int(group.count), _MOST_THREADS))


def _write_alias(alias: Alias, target: Path) -> None:
    if (target / alias.name).exists():
        raise SetupError(f"--alias {alias.name} is already the name of a model")
    shutil.copytree(target / alias.ensemble, target / alias.name)
    config = _read_config(target / alias.name)
    config.name = alias.name
    features = config.ensemble_scheduling.step[0]
    for extra in _read_config(target / features.model_name).input:
        if extra.name in alias.extra_inputs:
            config.input.add(name=extra.name, data_type=extra.data_type, dims=[-1, 1])
            features.input_map[extra.name] = extra.name
    _write_config(config, target / alias.name)


def _place_folder(source: Path, target: Path, place: Place, with_networks: bool) -> None:
    target.mkdir(parents=True)
    for path in source.iterdir():
        if with_networks or ".onnx" not in path.name:
            place(path, target / path.name)


def _template() -> Path:
    package = Path(tritone.__file__).parent
    installed = package / "model_repository"
    return installed if installed.exists() else package.parent / "model_repository"


def _read_config(folder: Path) -> Config:
    return text_format.Parse((folder / "config.pbtxt").read_text(), model_config_pb2.ModelConfig())


def _write_config(config: Config, folder: Path) -> None:
    text = text_format.MessageToString(config, use_short_repeated_primitives=True)
    (folder / "config.pbtxt").write_text(text, "utf-8")
