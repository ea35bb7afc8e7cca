"""Serves faster-whisper, in the peers' environment."""

import sys

from perf.peers.plain_server import Samples, serve

_RATE = 16_000
_WINDOW_SECONDS = 30
_TOKENS_A_SECOND, _MOST_TOKENS = 10, 224  # twice what quick speech needs, and Whisper's own limit


def main(folder: str, batch_size: int, vad: bool) -> None:
    # CTranslate2 imports these where they are installed, and their memory is not its fault.
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=1)
    # The cheapest that it offers: greedy, with no retries or language detection.
    settings = {"language": "en", "beam_size": 1, "temperature": 0.0}
    if batch_size:
        model, settings["batch_size"] = BatchedInferencePipeline(model), batch_size
    elif vad:  # as it is usually run on calls
        settings["vad_filter"] = True
    else:
        settings["condition_on_previous_text"] = False

    def transcribe(samples: Samples) -> str:
        seconds = len(samples) / _RATE
        segments, _ = model.transcribe(
            samples,
            # Only timestamps say where to go on after a window. The batched pipeline cuts first.
            without_timestamps=bool(batch_size) or seconds <= _WINDOW_SECONDS,
            # With no retries it can repeat itself up to the limit, and that time would flatter us.
            max_new_tokens=min(round(_TOKENS_A_SECOND * (seconds + 1)), _MOST_TOKENS),
            **settings,
        )
        return " ".join(segment.text for segment in segments)

    serve(transcribe)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True")
