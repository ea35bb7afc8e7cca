"""OpenAI's and Deepgram's own clients, with only their address changed.

python examples/moving.py examples/hello.flac [SERVER]
"""

import sys
from pathlib import Path

from deepgram import DeepgramClient, DeepgramClientEnvironment, ListenV1Response
from openai import OpenAI


def main(recording: str, server: str = "http://127.0.0.1:6006") -> None:
    openai = OpenAI(base_url=f"{server}/v1", api_key="any")
    print(openai.audio.transcriptions.create(model="whisper-1", file=Path(recording)).text)

    sockets = server.replace("http", "ws", 1)
    here = DeepgramClientEnvironment(
        base=server, production=sockets, agent=sockets, agent_rest=server
    )
    answer = DeepgramClient(api_key="any", environment=here).listen.v1.media.transcribe_file(
        request=Path(recording).read_bytes(), model="nova-3"
    )
    assert isinstance(answer, ListenV1Response)
    for channel in answer.results.channels:
        print(*(each.transcript for each in channel.alternatives or ()))


if __name__ == "__main__":
    main(*sys.argv[1:])
