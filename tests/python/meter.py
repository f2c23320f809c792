"""Does steps of the work that its argument names. It answers each line of input with its steps and
its CPU time so far. A line that names a profiler, or a library of hooks, turns that on, and "stop" turns it off."""

import contextlib
import ctypes
import os
import select
import sys
import time


def ordinary():
    import docutils.core

    section = "Title {0}\n=========\n\nSome *text* with ``code`` and a `link <x{0}>`__.\n\n- one\n- two\n\n"
    table = "=== ===\na   b\n=== ===\n1   2\n=== ===\n\n"
    source = "".join(section.format(at) + table for at in range(20))
    return lambda: docutils.core.publish_string(source, writer="html")


def heavy():
    class Point:
        def __init__(self, x, y):
            self.x, self.y = x, y

    def step():
        points = [Point(at, str(at)) for at in range(1000, 11_000)]
        return {point.y: (point.x + 1, [point]) for point in points}

    return step


def count(millions):
    """Holds this many objects, for a census."""

    class Row:
        __slots__ = ("key", "value")

    rows = [Row() for _ in range(millions * 333_333)]
    for at, row in enumerate(rows):
        row.key, row.value = str(at), at + 0.5
    print("ready", flush=True)
    for _ in sys.stdin:
        import objgraph

        began = time.perf_counter()
        objgraph.typestats()
        print(time.perf_counter() - began, flush=True)


def start(profiler, stack):
    """Returns what is to be called once a second."""
    if profiler == "tracemalloc":
        import tracemalloc

        tracemalloc.start()
        stack.callback(tracemalloc.stop)
    elif profiler == "memray":
        import memray

        output = memray.FileDestination(os.devnull, overwrite=True, compress_on_exit=False)
        stack.enter_context(memray.Tracker(destination=output, trace_python_allocators=True))
    elif profiler.startswith("/"):
        hooks = ctypes.PyDLL(profiler)
        hooks.install()
        stack.callback(hooks.uninstall)
    elif profiler == "objgraph":
        import objgraph

        return objgraph.growth


def meter(step):
    steps, stack, each_second, due = 0, contextlib.ExitStack(), None, 0
    print("ready", flush=True)
    while True:
        step()
        steps += 1
        if each_second and time.monotonic() > due:
            each_second()
            due = time.monotonic() + 1
        if select.select([0], [], [], 0)[0]:
            line = os.read(0, 1000).decode()
            if not line:
                return
            if line.strip():
                stack.close()
                each_second = start(line.strip(), stack)
            print(steps, time.process_time(), flush=True)


if sys.argv[1].isdigit():
    count(int(sys.argv[1]))
else:
    meter({"ordinary": ordinary, "heavy": heavy}[sys.argv[1]]())
