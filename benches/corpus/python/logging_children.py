"""Gives each connection a logger of its own from the standard library."""

import itertools
import logging
import os
import time

MENDED = os.environ.get("MENDED") == "1"
LOG = logging.getLogger("gateway")


def accept(number: int) -> None:
    if MENDED:
        log = logging.Logger(f"{LOG.name}.{number}")  # noqa: LOG001
        log.parent = LOG
    else:
        log = LOG.getChild(str(number))
    log.debug("The connection is open.")


for n in itertools.count(1):
    accept(n)
    if n == 600:
        print("ready", flush=True)
    time.sleep(0.0025)
