"""Every dialect that the gateway speaks. To add one, write its folder and give it a row here."""

from tritone_gateway.dialects import deepgram, native, openai, root, twilio
from tritone_gateway.dialects.interface import Endpoint

ENDPOINTS: list[Endpoint] = [
    *native.ENDPOINTS,
    *root.ENDPOINTS,  # sherpa's and FunASR's
    *openai.ENDPOINTS,
    *deepgram.ENDPOINTS,
    *twilio.ENDPOINTS,
]
