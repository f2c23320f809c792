"""Does the hazardous thing that its argument names over and over, and answers each line of input with "ok"."""

import ctypes
import functools
import operator
import os
import sys
import threading
import time


def list_libraries():
    """Waits for the GIL while it holds the dynamic loader's lock, as threadpoolctl does."""

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
    def each(*_):
        time.sleep(0.001)
        return 0

    ctypes.CDLL(None).dl_iterate_phdr(each, None)
    time.sleep(0.002)


def use_interpreter():
    """Makes an interpreter that allocates and ends, with a GIL of its own from 3.12 on."""
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    other = interpreters.create()
    interpreters.run_string(other, "sum(len([{'a': str(i)} for i in range(3000)]) for _ in range(10))")
    interpreters.destroy(other)


def fork_in_c():
    """Forks behind the interpreter's back after a long hold of the GIL, as the master of uWSGI does."""
    libc = ctypes.PyDLL(None)
    # C code makes both calls, so the interpreter cannot hand over the GIL in between.
    calls = [functools.partial(libc.usleep, 100_000), functools.partial(libc.fork)]
    _, child = map(operator.methodcaller("__call__"), calls)
    if child == 0:
        time.sleep(0)
        os._exit(0)
    os.waitpid(child, 0)


def repeat(work):
    while True:
        work()


def main():
    work = globals()[sys.argv[1]]
    if work is not fork_in_c:
        threading.Thread(target=repeat, args=(work,), daemon=True).start()
    os.set_blocking(0, False)
    print("ready", flush=True)
    while True:
        # The main thread is never idle, so it mostly holds the GIL when it is stopped.
        if work is fork_in_c:
            fork_in_c()
        sum(len(str(at)) for at in range(100_000))
        try:
            if not os.read(0, 1):
                os._exit(0)
            print("ok", flush=True)
        except BlockingIOError:
            pass


main()
