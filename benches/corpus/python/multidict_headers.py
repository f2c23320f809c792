"""Copies the headers of each request into a new CIMultiDict, as a proxy does."""

import itertools
import time

from multidict import CIMultiDict

HOP_BY_HOP = {"connection", "keep-alive"}


def receive(number: int) -> CIMultiDict[str]:
    lines = [
        "Host: shop.example",
        "Connection: keep-alive",
        "Accept: application/json",
        "Accept-Encoding: gzip",
        "Accept-Language: en",
        "User-Agent: storefront/2.1",
        f"Cookie: visit={number % 977}",
        f"X-Request-Id: {number:032x}",
    ]
    return CIMultiDict([tuple(line.split(": ")) for line in lines])


def forward_headers(number: int) -> CIMultiDict[str]:
    outgoing: CIMultiDict[str] = CIMultiDict()
    for name, value in receive(number).items():
        if name.lower() not in HOP_BY_HOP:
            outgoing.add(name, value)
    return outgoing


for n in itertools.count(1):
    forward_headers(n)
    if n == 600:
        print("ready", flush=True)
    time.sleep(0.0025)
