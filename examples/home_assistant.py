"""Sends a recording as Home Assistant would, to check the Wyoming port. It needs `wyoming`.

python examples/home_assistant.py speech.wav [tcp://127.0.0.1:10300]
"""

import asyncio
import sys
import wave

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import wav_to_chunks
from wyoming.client import AsyncClient
from wyoming.info import Describe, Info


async def main(recording: str, address: str = "tcp://127.0.0.1:10300") -> None:
    async with AsyncClient.from_uri(address) as client:
        await client.write_event(Describe().event())
        await client.write_event(Transcribe(language="en").event())
        with wave.open(recording) as audio:
            for chunk in wav_to_chunks(audio, 1024, start_event=True, stop_event=True):
                await client.write_event(chunk.event())
        while event := await client.read_event():
            if Info.is_type(event.type):
                print("Models:", *(model.name for model in Info.from_event(event).asr[0].models))
            elif Transcript.is_type(event.type):
                print(Transcript.from_event(event).text)
                return
            else:
                sys.exit(f"{event.type}: {event.data}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
