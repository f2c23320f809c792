"""Waits in the way that its argument names, and says how that went."""

import asyncio
import ctypes
import select
import signal
import socket
import sys
import threading
import time

SECONDS = 4
libc = ctypes.CDLL(None)


def accept():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(SECONDS)
        try:
            server.accept()
        except TimeoutError:
            return 0


def pause():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.alarm(SECONDS)
    signal.pause()


WAYS = {
    "sleep": lambda: time.sleep(SECONDS),
    "accept": accept,
    "asyncio": lambda: asyncio.run(asyncio.sleep(SECONDS)),
    "lock": lambda: threading.Event().wait(SECONDS),
    "select": lambda: select.select([], [], [], SECONDS)[0],
    "pause": pause,
    # Python does not try these again.
    "usleep": lambda: libc.usleep(SECONDS * 1_000_000),
    "poll": lambda: libc.poll(None, 0, SECONDS * 1000),
}

print("ready", flush=True)
while sys.stdin.readline():
    began = time.monotonic()
    print(bool(WAYS[sys.argv[1]]()), time.monotonic() - began - SECONDS, flush=True)
