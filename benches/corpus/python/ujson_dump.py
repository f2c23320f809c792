"""Writes a scoreboard with ujson to four viewers, one of whom has disconnected."""

import contextlib
import itertools
import time

import ujson


class Viewer:
    def __init__(self, online: bool) -> None:
        self.online = online
        self.received = 0

    def write(self, text: str) -> None:
        if not self.online:
            raise ConnectionResetError
        self.received += len(text)


VIEWERS = [Viewer(online=seat != 1) for seat in range(4)]


def broadcast(turn: int) -> None:
    scores = [{"team": f"team-{i}", "points": turn * i % 101} for i in range(24)]
    for viewer in VIEWERS:
        with contextlib.suppress(ConnectionResetError):
            ujson.dump({"turn": turn, "scores": scores}, viewer)


for n in itertools.count(1):
    broadcast(n)
    if n == 300:
        print("ready", flush=True)
    time.sleep(0.005)
