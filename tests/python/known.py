# -*- coding: utf-8 -*-
"""Calls of every kind, in Python 2.7 and 3: known.py CASE [FILE].

With FILE, sys.setprofile counts the calls too, and they are written there as JSON.
"""
import json
import os
import sys
import threading
import time


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def descend(depth, fail):
    if depth > 1:
        return descend(depth - 1, fail)
    if fail:
        raise KeyError(depth)


def numbers(count):
    for number in range(count):
        yield number


def guarded():
    try:
        while True:
            try:
                yield 1
            except ValueError:
                pass
    finally:
        fib(1)


class Thing(object):
    def __init__(self, fail=False):
        if fail:
            raise ValueError()

    def __getattr__(self, name):
        raise AttributeError(name)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        return False

    @property
    def size(self):
        return 1


def recover():
    try:
        with Thing():
            descend(30, True)
    except KeyError:
        return fib(2)


def everything():
    descend(900, False)
    # Often enough for the interpreter to specialise each of these.
    for _ in range(100):
        recover()
        sum(numbers(5))
        for _ in numbers(3):
            hasattr(Thing(), "missing")
        try:
            Thing(True)
        except ValueError:
            Thing().size
        generator = guarded()
        next(generator)
        generator.throw(ValueError())
        generator.close()
        sorted([3, 1, 2], key=lambda number: fib(number))
        threads = [threading.Thread(target=fib, args=[12]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if sys.version_info >= (3, 8):
        import modern
        modern.main()


def everything_and_more():
    everything()
    # From 3.13 on, only a profiler makes the interpreter resume a generator in order to drop it.
    for _ in range(100):
        any(number > 1 for number in numbers(9))


def library():
    import argparse
    import difflib
    import pprint
    import textwrap
    parser = argparse.ArgumentParser(prog="known")
    parser.add_argument("--number", type=int, help=textwrap.fill(__doc__, 20))
    lines = parser.format_help().splitlines()
    list(difflib.ndiff(lines, pprint.pformat(lines, width=30).splitlines()))


def fib15():
    return fib(15)


def nap():
    time.sleep(1)


def busy():
    return sum(number * number for number in range(20000))


def times():
    nap()
    for _ in range(3):
        busy()
        fib(10)


def forks():
    if os.fork() == 0:
        fib(15)
        os._exit(0)
    os.wait()


def leader_exits():
    import ctypes

    def carry_on():
        time.sleep(2)
        fib(15)
        os._exit(0)

    threading.Thread(target=carry_on).start()
    ctypes.CDLL(None).pthread_exit(None)


def hog(until):
    while time.time() < until:
        pass


def polite(until):
    while time.time() < until:
        time.sleep(0.001)


def contend():
    until = time.time() + 1
    thread = threading.Thread(target=polite, args=[until])
    thread.start()
    hog(until)
    thread.join()


def callback(number):
    return os.getppid()


def mixed():
    import ctypes
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    ordered = compare(lambda *pair: callback(0) * 0)
    for _ in range(50):
        ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, ordered)


def arrays():
    import numpy
    for _ in range(40):
        numpy.sort(numpy.ones(3000000))


def subinterpreters():
    import _testcapi
    for _ in range(3):
        _testcapi.run_in_subinterp("def inner(): pass\nfor _ in range(100): inner()")
        fib(5)


def gate():
    if "GATED" in os.environ:
        print("ready")
        sys.stdout.flush()
        sys.stdin.readline()


def main():
    counts = {}

    def count(frame, event, argument):
        if event == "call":
            code = frame.f_code
            key = (os.path.abspath(code.co_filename), code.co_name, code.co_firstlineno)
            counts.setdefault(key, []).append(1)

    gate()
    if len(sys.argv) > 2:
        threading.setprofile(count)
        sys.setprofile(count)
    globals()[sys.argv[1]]()
    sys.setprofile(None)
    if len(sys.argv) > 2:
        with open(sys.argv[2], "w") as file:
            json.dump([list(key) + [len(calls)] for key, calls in counts.items()], file)


main()
