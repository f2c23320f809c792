"""Turns pricing formulas into functions with SymPy, and evaluates each once."""

import itertools
import time

import sympy

PRICE, RATE = sympy.symbols("price rate")
FORMULAS = [PRICE * (1 + RATE) ** years for years in range(1, 11)]


def evaluate(number: int) -> float:
    formula = sympy.lambdify((PRICE, RATE), FORMULAS[number % len(FORMULAS)], "math")
    return formula(100 + number % 50, 0.03)


for n in itertools.count(1):
    evaluate(n)
    if n == 150:
        print("ready", flush=True)
    time.sleep(0.01)
