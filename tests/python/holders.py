"""Plants data under each kind of holder, beside a catalogue whose size is the first argument.

Each line of the input is run as code, and answered with the value of `answer`.
"""

import asyncio
import collections
import contextvars
import ctypes
import functools
import gc
import json
import queue
import sys
import threading
import time
import types
import weakref

COUNT = 2000


class Item:
    def __init__(self, number):
        self.number = number + 1000
        self.text = f"item {number}" * 20


class Slotted:
    __slots__ = ("__weakref__", "parts")


def items():
    return [Item(number) for number in range(COUNT)]


def product(number):
    return {"name": f"product {number}" * 5, "price": number * 1.5, "tags": [f"tag {number}"]}


class Service:
    registry = items()

    def __init__(self):
        self.sessions = {f"secret-{item.number}": item for item in items()}
        self.recent = collections.deque(items() * 3)
        self.ordered = collections.OrderedDict(enumerate(items()))
        self.waiting = queue.SimpleQueue()
        for item in items():
            self.waiting.put(item)
        self.slotted = Slotted()
        self.slotted.parts = set(items())
        setattr(self, "sec" + str(COUNT) + "ret", tuple(items()))


@functools.lru_cache(maxsize=10 * COUNT)
def look_up(number):
    return Item(number)


def memoized():
    memo = items()
    return lambda: memo


def work():
    seen = items()
    glance(seen)


def glance(borrowed):
    threading.Event().wait()


async def wait(payload):
    await asyncio.Event().wait()


async def run_tasks():
    TASKS.update(asyncio.create_task(wait([Item(n)] * 50)) for n in range(COUNT // 4))
    await asyncio.sleep(0)
    started.set()
    await asyncio.Event().wait()


def lose(thing):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


class Lost:
    pass


class Garbage:
    def __init__(self):
        self.itself = self
        self.text = "garbage" * id(self).bit_length()


def remember(number):
    CACHE[f"/products/{number}"] = json.loads(json.dumps(product(number) | {"page": "x" * 1000}))


def publish(number):
    lose(f"message {number}" * 100)


def serve(handle, is_mended):
    """Handles 200 requests a second, each of which also leaves a cycle for the collector."""
    began = time.monotonic()
    for number in range(1 << 60):
        handle(number)
        Garbage()
        if is_mended and len(CACHE) > 100:
            del CACHE[next(iter(CACHE))]
        time.sleep(max(0, began + number / 200 - time.monotonic()))


def start(target, *arguments):
    threading.Thread(target=target, args=arguments, daemon=True).start()


def owned_by(root):
    """Returns how many objects and bytes the collector finds under a root that shares none."""
    skipped = (type, types.ModuleType, types.FunctionType)
    found, waiting = {}, [root]
    while waiting:
        thing = waiting.pop()
        if id(thing) not in found and not isinstance(thing, skipped):
            # The allocator rounds up the block of a container, and that of its buffer.
            fixed = sys.getsizeof(type(thing)()) if isinstance(thing, (dict, list)) else 0
            sizes = (fixed, sys.getsizeof(thing) - fixed)
            found[id(thing)] = sum(-(-size // 16) * 16 for size in sizes)
            waiting += gc.get_referents(thing)
            if thing is root:
                waiting += root
    return f"{len(found)} {sum(found.values())}"


CATALOG = {f"sku-{number}": product(number) for number in range(int(sys.argv[1]))}
CACHE = {}
TASKS = set()
service = Service()
recall = memoized()
watched = weakref.WeakSet(service.slotted.parts)
current = contextvars.ContextVar("current")
current.set(items())
for number in range(COUNT):
    look_up(number)
started = threading.Event()
start(work)
start(asyncio.run, run_tasks())
started.wait()

print("ready", flush=True)
for line in sys.stdin:
    answer = "done"
    exec(line)  # noqa: S102
    print(answer, flush=True)
