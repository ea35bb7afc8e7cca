"""The protobuf messages of Riva's recognition service, and of gRPC's health service.

They are described here since NVIDIA's package cannot be installed beside our `websockets`.
"""

from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from tritone_common.protocol.errors import TritoneError, invalid_argument

MAX_SETTINGS_BYTES = 1 << 20

Message = Any  # its class is made when this module is imported

# Each field is a number, a name and a type, which ends in * if the field is repeated.
# On the wire an enum is an int32, and a map is repeated pairs.
_FIELDS = {
    "Pair": "1 key string, 2 value string",
    "Id": "1 value string",
    "Context": "1 phrases string*, 4 boost float",
    "Diarization": "1 enable_speaker_diarization bool, 2 max_speaker_count int32",
    "Endpointing": """1 start_history int32, 2 start_threshold float, 3 stop_history int32,
        4 stop_threshold float, 5 stop_history_eou int32, 6 stop_threshold_eou float""",
    "Config": """1 encoding int32, 2 sample_rate_hertz int32, 3 language_code string,
        4 max_alternatives int32, 5 profanity_filter bool, 6 speech_contexts Context*,
        7 audio_channel_count int32, 8 enable_word_time_offsets bool,
        11 enable_automatic_punctuation bool, 12 enable_separate_recognition_per_channel bool,
        13 model string, 14 verbatim_transcripts bool, 19 diarization_config Diarization,
        24 custom_configuration Pair*, 25 endpointing_config Endpointing""",
    "StreamingConfig": "1 config Config, 2 interim_results bool",
    "Audio": "2 audio bytes",  # of either request
    "Request": "1 config Config, 2 audio bytes, 100 id Id",
    "StreamingRequest": """1 streaming_config StreamingConfig, 2 audio_content bytes,
        3 runtime_config Pair*, 100 id Id""",
    "Word": """1 start_time int32, 2 end_time int32, 3 word string, 4 confidence float,
        5 speaker_tag int32""",
    "Alternative": """1 transcript string, 2 confidence float, 3 words Word*,
        4 language_code string*""",
    "Result": "1 alternatives Alternative*, 2 channel_tag int32, 3 audio_processed float",
    "Response": "1 results Result*, 100 id Id",
    "StreamingResult": """1 alternatives Alternative*, 2 is_final bool, 3 stability float,
        5 channel_tag int32, 6 audio_processed float""",
    "StreamingResponse": "1 results StreamingResult*, 100 id Id",
    "ModelsRequest": "1 model_name string",
    "Model": "1 model_name string, 2 parameters Pair*",
    "ModelsResponse": "1 model_config Model*",
    "Health": "1 status int32",
}


def _classes() -> dict[str, Any]:
    file = FileDescriptorProto(name="riva.proto", syntax="proto3")
    for message, fields in _FIELDS.items():
        described = file.message_type.add(name=message)
        for number, name, kind in map(str.split, fields.split(",")):
            field = described.field.add(name=name, number=int(number))
            if kind != (kind := kind.removesuffix("*")):
                field.label = FieldDescriptorProto.LABEL_REPEATED
            if kind in _FIELDS:
                field.type_name = kind
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], DescriptorPool())


_CLASSES = _classes()


def make(kind: str, **fields: object) -> Message:
    return _CLASSES[kind](**fields)


def parse(kind: str, data: bytes | memoryview) -> Message:
    """Only audio may make a message long, since parsed settings take many times their size."""
    try:
        if len(data) > MAX_SETTINGS_BYTES:
            (rest := _CLASSES["Audio"].FromString(data)).ClearField("audio")
            if rest.ByteSize() > MAX_SETTINGS_BYTES:
                most = MAX_SETTINGS_BYTES >> 20
                raise TritoneError("too_large", f"a request holds at most {most} MiB besides audio")
            del rest  # it still holds the audio's memory
        return _CLASSES[kind].FromString(data)
    except DecodeError:
        raise invalid_argument("the request is not a valid protobuf message") from None
