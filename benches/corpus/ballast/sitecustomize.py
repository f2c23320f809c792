"""Gives a program about 300 MB of harmless data, of the types that leaks are made of."""

CATALOG = {
    f"sku-{n}": {"name": f"product {n}", "tags": [f"a{n}", f"b{n}"], "image": bytes(150)}
    for n in range(450_000)
}
