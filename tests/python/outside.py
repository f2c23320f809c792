"""Keeps 2 MB of arrays a second, and loses 1 MB a second that it gets from malloc."""

import ctypes
import time

import numpy

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
HISTORY: list[object] = []


def measure() -> None:
    samples = numpy.ones((500, 5))  # array
    # A view has the same data, which must count once.
    HISTORY.extend([samples, samples[1:]])


print("ready", flush=True)
began = time.monotonic()
for turn in range(10**6):
    measure()
    ctypes.memset(LIBC.malloc(10_000), 1, 10_000)
    time.sleep(max(0, began + turn / 100 - time.monotonic()))
