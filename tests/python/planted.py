"""Objects in known numbers. It runs each line of its input, and then prints what that gave, or "done"."""

import gc
import sys
import threading


class Early:
    """Made before any attach."""

    def __init__(self):
        self.a = self.b = None


class Kept:
    __slots__ = ("a", "b", "c", "d")


class Brief:
    __slots__ = ("a",)


class Shop:
    class Receipt:
        def __init__(self):
            self.total = None


def keep(count):
    for _ in range(count):
        kept.append(Kept())  # keep


def drop(count):
    for _ in range(count):
        Brief()


def sell(count):
    kept.extend(Shop.Receipt() for _ in range(count))


def on(name, work, *arguments):
    """Leaves the thread running, since its name goes with it."""
    done = threading.Event()

    def run():
        work(*arguments)
        done.set()
        threading.Event().wait()

    threading.Thread(target=run, name=name, daemon=True).start()
    done.wait()


def main():
    # Only this frame refers to it, and before 3.14 the collector does not track it.
    local = {str(number) * 30: number for number in range(20_000)}
    print("ready", flush=True)
    for line in sys.stdin:
        globals()["answer"] = "done"
        exec(line, globals())  # noqa: S102
        print(globals()["answer"], flush=True)
    return local


kept = []
early = [Early() for _ in range(30_000)]
gc.freeze()
early += [Early() for _ in range(20_000)]
main()
