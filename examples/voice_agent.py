"""The ears of a voice agent: it shows when to stop talking, when to think, and when to answer.

python examples/voice_agent.py examples/hello.flac [SERVER]     # or "microphone" for the file
"""

import sys

from tritone_client import (
    Client,
    EagerFinal,
    Final,
    Microphone,
    Resumed,
    SpeechStarted,
    SpeechStopped,
)


def main(source: str, server: str = "http://127.0.0.1:6006") -> None:
    audio = Microphone() if source == "microphone" else source
    turn: list[str] = []
    is_speaking = False
    with Client(server).stream(audio, realtime=True, speech_events=True, eager_ms=200) as stream:
        for event in stream:
            match event:
                case SpeechStarted():
                    is_speaking = True
                    print("stop talking")
                case SpeechStopped():
                    is_speaking = False
                case EagerFinal():
                    print("draft a reply to:", *turn, event.text)
                case Resumed():
                    print("drop the draft")
                case Final():
                    turn += filter(None, [event.text])
                    if turn and not is_speaking:
                        print("answer:", *turn)
                        turn.clear()


if __name__ == "__main__":
    main(*sys.argv[1:])
