"""What the tests of calls run on workers."""

import os
import time


def node(*_):
    return os.environ["ALLOT_NODE"]


def at_gate(gate, value=None):
    """Says that it has started, and waits until the gate is there."""
    gate.with_suffix(".reached").touch()
    while not gate.exists():
        time.sleep(0.01)
    return value


def tally(ledger, number):
    with open(ledger, "a") as file:
        file.write(f"{number}\n")
    return number
