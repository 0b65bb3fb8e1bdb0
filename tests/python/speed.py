"""For the benchmark: each line on standard input starts a round, and gets its nanoseconds for
each operation."""
import json
import os
import re
import sys
import time
import zlib


def loop():
    total = 0
    for number in range(2000000):
        total += number * number
    return 2000000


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


os.sched_setaffinity(0, [1])
while sys.stdin.readline():
    began = time.perf_counter()
    operations = globals()[sys.argv[1]]()
    print((time.perf_counter() - began) * 1e9 / operations, flush=True)
