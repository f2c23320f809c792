"""Keeps one library busy, and checks each of its results. It answers each line of input with its steps."""

import collections
import sys
import threading
import time

kept = collections.deque(maxlen=200)


def with_pandas():
    import numpy
    import pandas

    def step(number):
        frame = pandas.DataFrame({"a": numpy.arange(100), "b": numpy.array([str(number)] * 100, dtype=object)})
        assert frame.groupby("b").a.sum().iloc[0] == 4950
        return frame

    return step


def with_lxml_and_pydantic():
    import pydantic
    from lxml import etree

    class Order(pydantic.BaseModel):
        lines: list[int]

    def step(number):
        tree = etree.fromstring(f"<order>{f'<line>{number}</line>' * 20}</order>")
        order = Order(lines=tree.xpath("//line/text()"))
        assert sum(order.lines) == 20 * number
        return tree, order

    return step


def with_uvloop():
    import asyncio

    import uvloop

    async def gather(number):
        return await asyncio.gather(*(asyncio.sleep(0.001, number) for _ in range(20)))

    def step(number):
        assert sum(uvloop.run(gather(number))) == 20 * number

    return step


def with_gevent():
    import gevent

    def step(number):
        greenlets = [gevent.spawn_later(0.001, abs, number) for _ in range(20)]
        assert sum(greenlet.get() for greenlet in greenlets) == 20 * number
        return greenlets

    return step


def answer():
    for _ in sys.stdin:
        print(steps, flush=True)


work = globals()[f"with_{sys.argv[1]}"]()
print("ready", flush=True)
threading.Thread(target=answer, daemon=True).start()
for steps in range(1 << 60):
    kept.append(work(steps))
    time.sleep(0.005)
