"""Lines and activities with known answers, in Python 2.7 and 3: activities.py CASE."""
import gc
import os
import sys
import threading
import time

try:
    import queue
except ImportError:
    import Queue as queue


def two_lines():
    for _ in range(3):
        os.getppid()  # thrice
    os.getppid()  # once


def lines():
    for _ in range(10):
        two_lines()  # first
    two_lines()  # second


def lines_in_thread():
    """Without the interpreter lock, this thread runs its own copy of the instructions."""
    thread = threading.Thread(target=lines)
    thread.start()
    thread.join()


def collects():
    gc.disable()
    kept = [[] for _ in range(100000)]
    for _ in range(40):
        collect()
    return kept


def collect():
    gc.collect()


def compiles():
    source = "def f(a, b):\n    return [a + c for c in b if c]\n" * 300
    for _ in range(10):
        compile(source, "text", "exec")


def on_lock(lock):
    with lock:
        pass


def on_queue(work):
    work.get()


def on_event(event):
    event.wait()


def on_interpreter(spinning):
    # These sleeps could all be over before the main thread has begun to hold the GIL.
    while not spinning:
        time.sleep(0.0001)
    for _ in range(20):
        time.sleep(0.0001)


def blocks():
    lock, work, event = threading.Lock(), queue.Queue(), threading.Event()
    spinning = []
    waits = [(on_lock, [lock]), (on_queue, [work]), (on_event, [event])]
    waits.append((on_interpreter, [spinning]))
    threads = [threading.Thread(target=target, args=args) for target, args in waits]
    with lock:
        for thread in threads:
            thread.start()
        spinning.append(True)
        while threads[-1].is_alive():
            pass
    work.put(None)
    event.set()
    for thread in threads:
        thread.join()


def everything():
    collects()
    compiles()
    blocks()


if "GATED" in os.environ:
    print("ready")
    sys.stdout.flush()
    sys.stdin.readline()
globals()[sys.argv[1]]()
