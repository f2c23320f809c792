"""Has eight seconds of tests for pytest. With LEAK=1 they leak, and with FAIL=1 they fail."""

import os
import time

import pytest

SEEN: list[list[str]] = []


def handle(order: int) -> None:
    lines = [str(order * line) * 20 for line in range(10)]  # order
    if os.environ.get("LEAK") == "1":
        SEEN.append(lines)


@pytest.mark.parametrize("customer", range(80))
def test_orders(customer: int) -> None:
    for order in range(400):
        handle(order + customer)
    time.sleep(0.1)
    assert os.environ.get("FAIL") != "1"
