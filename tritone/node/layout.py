"""What a written repository holds. Users store these, so a change here needs a new format."""

FORMAT = 1

# Inside a stage's version folder.
MODEL = "model"
VOICE = "silero_vad.onnx"
PUNCTUATION = "punctuation"

# While this file lies in a features stage's version folder, the stage refuses new callers.
DRAINING = "draining"

# The first stage's count and the last one's. Between them, a stream's first or last request is
# still being worked on.
ADMITTED_METRIC = "tritone_node_admitted_streams"
STREAMS_METRIC = "tritone_node_streams"
