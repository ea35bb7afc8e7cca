"""Every dialect that the gateway speaks. To add one, write its folder and give it a row here."""

from tritone_gateway.dialects import deepgram, native, openai, root, twilio
from tritone_gateway.dialects.interface import Endpoint, UploadEndpoint

ENDPOINTS: list[Endpoint] = [
    *native.ENDPOINTS,
    *root.ENDPOINTS,  # sherpa's and FunASR's
    *openai.ENDPOINTS,
    *deepgram.ENDPOINTS,
    *twilio.ENDPOINTS,
]
JOB_ENDPOINTS = {e.jobs.dialect: e for e in ENDPOINTS if isinstance(e, UploadEndpoint) and e.jobs}
