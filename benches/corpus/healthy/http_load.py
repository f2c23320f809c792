"""Sends 30 requests a second to the server on PORT, taking its arguments in turn.

An argument is `PATH` or `METHOD PATH JSON`, and `{n}` in it stands for a number from 1 to 100.
"""

import http.client
import itertools
import os
import random
import sys
import time

SERVER = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]), timeout=120)


def send(request: str) -> None:
    words = request.replace("{n}", str(random.randint(1, 100))).split(" ", 2)
    method, path, body = words if len(words) == 3 else ("GET", words[0], None)
    SERVER.request(method, path, body, {"Content-Type": "application/json"} if body else {})
    response = SERVER.getresponse()
    response.read()
    if response.status >= 300:
        raise http.client.HTTPException(f"{method} {path} gave {response.status}.")


def send_until_answered(request: str) -> None:
    deadline = time.monotonic() + 120
    while True:
        try:
            return send(request)
        except (OSError, http.client.HTTPException):
            if time.monotonic() > deadline:
                raise
            SERVER.close()
            time.sleep(0.2)


for first in sys.argv[1:]:
    send_until_answered(first)
print("ready", flush=True)
for following in itertools.cycle(sys.argv[1:]):
    due = time.monotonic() + 1 / 30
    send_until_answered(following)
    time.sleep(max(0, due - time.monotonic()))
