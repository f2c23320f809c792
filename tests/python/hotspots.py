"""Allocates known amounts at four lines. `tests/e2e/sites.rs` says what each request does."""

import gc
import sys
import time

SIZE = 1024 - sys.getsizeof(b"")
KEPT, AGED = [None] * 40_000, [None] * 40_000


def hot(): return bytes(SIZE)
def warm(): return bytes(SIZE)
def kept(step): KEPT[step] = bytes(SIZE)
def aged(step): AGED[step] = bytes(SIZE)


def work():
    for step in range(40_000):
        hot(), hot(), hot(), hot(), hot(), hot(), hot(), hot(), hot()
        warm(), warm(), warm()
        kept(step)
        aged(step)
        if step % 20 == 0:
            time.sleep(0.001)


print("ready", flush=True)
for request in sys.stdin:
    if request == "work\n":
        work()
    if request == "drop\n":
        AGED.clear()
    gc.collect()
    print("done", flush=True)
