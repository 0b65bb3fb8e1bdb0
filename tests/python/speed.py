"""For the benchmark: each line on standard input starts a round, and gets its nanoseconds for
each operation."""
import json
import os
import re
import sys
import threading
import time
import zlib


def interruptions(depth=20):
    """The microseconds for which it ran. A difference of 1% drowns in the noise of a shared
    machine, but the time that is taken from a loop shows as gaps in its clock."""
    if depth > 0:
        return interruptions(depth - 1)
    ran, last = 0, time.perf_counter()
    while ran < 0.2:
        now = time.perf_counter()
        if now - last < 2e-6:
            ran += now - last
        last = now
    return ran * 1e6


def library():
    text = json.dumps([{"id": number, "tags": ["a", "b"]} for number in range(20000)])
    zlib.compress(re.sub("[0-9]+", "n", text).encode())
    sorted(json.loads(text), key=str)
    return 1


def empty():
    pass


def calls():
    for _ in range(20000):
        empty()
    return 20000


# To trace only this thread leaves the other with probes that return at once.
threading.Thread(target=threading.Event().wait, daemon=True).start()
os.sched_setaffinity(0, [1])
while sys.stdin.readline():
    began = time.perf_counter()
    operations = globals()[sys.argv[1]]()
    print((time.perf_counter() - began) * 1e9 / operations, flush=True)
