"""Runs tasks that each write a log file of their own with structlog."""

import itertools
import time
from pathlib import Path

import structlog


def run_task(number: int) -> None:
    with Path(f"task-{number % 20}.log").open("w", encoding="utf-8") as file:
        log = structlog.wrap_logger(
            structlog.WriteLogger(file),
            processors=[structlog.processors.JSONRenderer()],
        )
        log.info("finished", task=number)


for n in itertools.count(1):
    run_task(n)
    if n == 300:
        print("ready", flush=True)
    time.sleep(0.005)
