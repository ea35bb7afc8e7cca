"""Prints a two-channel call turn by turn, with card and social security numbers masked.

python examples/call_centre.py examples/call.ogg [SERVER]
"""

import sys

from tritone_client import Client

SIDES = ["Agent", "Caller"]


def main(recording: str, server: str = "http://127.0.0.1:6006") -> None:
    transcript = Client(server).transcribe(
        recording, split_channels=True, language="en", itn=True, redact=["pci", "ssn"]
    )
    for final in transcript.finals:
        print(f"{final.start:6.1f}  {SIDES[final.channel]}: {final.text}")


if __name__ == "__main__":
    main(*sys.argv[1:])
