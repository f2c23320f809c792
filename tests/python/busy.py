"""Allocates without rest, and checks its own sums. It answers each line of input with its rounds so far."""

import gc
import json
import math
import os
import select
import signal
import sys
import threading


class Node:
    def __init__(self, parent):
        self.parent, self.children = parent, []
        if parent:
            parent.children.append(self)


def work():
    root = Node(None)
    nodes = [Node(root) for _ in range(300)]
    kind = type("Passing", (), {})
    table = json.loads(json.dumps({str(at): [at / 7, "x" * at] for at in range(200)}))
    large = [bytearray(3000 * at) for at in range(20)] + [kind()]
    return len(nodes) + len(large) + math.fsum(math.sin(it[0]) * len(it[1]) for it in table.values())


def keep_working():
    while True:
        assert work() == EXPECTED


EXPECTED = work()
if sys.argv[1:] == ["threads"]:
    threading.Thread(target=keep_working, daemon=True).start()
print("ready", flush=True)
rounds = 0
while True:
    assert work() == EXPECTED
    rounds += 1
    if select.select([0], [], [], 0)[0]:
        if not os.read(0, 1):
            break
        print(rounds, len(gc.callbacks), len(signal.pthread_sigmask(signal.SIG_BLOCK, [])), flush=True)
sys.exit(int(os.environ.get("STATUS", "0")))
