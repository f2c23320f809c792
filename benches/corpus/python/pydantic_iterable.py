"""Totals baskets whose prices a pydantic model declares as an Iterable."""

import itertools
import time
from collections.abc import Iterable

from pydantic import BaseModel


class Basket(BaseModel):
    customer: str
    prices: Iterable[float]


def total_basket(number: int) -> float:
    prices = [(number + item) % 400 / 4 for item in range(12)]
    basket = Basket(customer=f"customer-{number % 90}", prices=prices)
    return sum(basket.prices)


for n in itertools.count(1):
    total_basket(n)
    if n == 600:
        print("ready", flush=True)
    time.sleep(0.0025)
