"""Routes MessagePack envelopes with msgspec, and copies out each undecoded body."""

import itertools
import time
from collections import deque

import msgspec


class Envelope(msgspec.Struct):
    topic: str
    body: msgspec.Raw


DECODER = msgspec.msgpack.Decoder(Envelope)
LATEST: deque[msgspec.Raw] = deque(maxlen=50)


def receive(number: int) -> bytes:
    trades = [{"symbol": f"S{i}", "price": number % 500 + i / 8} for i in range(20)]
    return msgspec.msgpack.encode({"topic": "trades", "body": trades})


def route(message: bytes) -> None:
    LATEST.append(DECODER.decode(message).body.copy())


for n in itertools.count(1):
    route(receive(n))
    if n == 600:
        print("ready", flush=True)
    time.sleep(0.0025)
