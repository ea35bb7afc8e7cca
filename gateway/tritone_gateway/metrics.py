"""The gateway's Prometheus metrics. docs/guides/operations.md lists them."""

from importlib.metadata import version

from prometheus_client import Counter, Gauge, Histogram

from tritone_common.protocol.errors import CODES

_SECONDS = (0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 30)

BUILD = Gauge("tritone_build_info", "Always 1", ["version"])
OPEN_STREAMS = Gauge("tritone_open_streams", "Streams open on this gateway")
STREAMS = Counter("tritone_streams", "Streams that have ended", ["dialect", "outcome"])
REFUSALS = Counter("tritone_refusals", "Streams and requests turned away", ["code"])
AUDIO = Counter("tritone_audio_seconds", "Audio that nodes have taken")
KEY_AUDIO = Counter("tritone_key_audio_seconds", "The same, by the name of its API key", ["key"])
BACKLOG = Gauge("tritone_backlog_seconds", "Audio of live streams that waits to go to a node")
FAILOVERS = Counter("tritone_failovers", "Streams replayed as a new sequence")
CALLBACK_EVENTS = Counter("tritone_callback_events", "Events for callbacks", ["outcome"])
CALLBACK_FAILURES = Counter("tritone_callback_failures", "POSTs that got no 2xx")
CALLBACK_BACKLOG = Gauge("tritone_callback_backlog_bytes", "Events that wait for their callbacks")
PARTIAL_LATENCY = Histogram(
    "tritone_partial_latency_seconds", "From live audio's arrival to its partial", buckets=_SECONDS
)
FINAL_LATENCY = Histogram(
    "tritone_final_latency_seconds",
    "From the arrival of what closed a live segment to its final",
    buckets=_SECONDS,
)
MODEL_LATENCY = Histogram(
    "tritone_model_latency_seconds",
    "The latency of partials and finals, by the model that gave them",
    ["model", "event"],
    buckets=_SECONDS,
)
DEFAULT_MODELS = Gauge("tritone_default_models", "Different default models among the serving nodes")
NODE_READY = Gauge(
    "tritone_node_ready",
    "1 if a request, perhaps a silent probe, has just passed its stages",
    ["node"],
)
NODE_SLOTS_TAKEN = Gauge(
    "tritone_node_slots_taken", "Streams on a node, from all callers", ["node"]
)
NODE_SLOTS = Gauge("tritone_node_slots", "Streams that a node admits", ["node"])
NODE_DELAY = Gauge("tritone_node_delay_seconds", "How far behind a node is", ["node"])

BUILD.labels(version("tritone")).set(1)

# Prometheus sees no increase in a series that begins at 1, so an alert would miss the first.
for _code in CODES:
    REFUSALS.labels(_code)
for _outcome in ("delivered", "skipped", "lost"):
    CALLBACK_EVENTS.labels(_outcome)
