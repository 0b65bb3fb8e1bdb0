"""What the Python programs share: settings, background threads and a call to a backend."""
import http.client
import os
import queue
import signal
import threading
import time

CURED = bool(os.environ.get("CURED"))
BACKEND = int(os.environ.get("BACKEND1", 0))


def start_thread(body, *arguments):
    threading.Thread(target=body, args=arguments, daemon=True).start()


def repeat(pause, job):
    while True:
        time.sleep(pause)
        job()


def start_up():
    """Starts an idle pool and a heartbeat, and limits the program's life."""
    signal.alarm(90)
    jobs = queue.Queue()
    for _ in range(3):
        start_thread(jobs.get)
    start_thread(repeat, 0.25, os.getloadavg)


def price_path(milliseconds):
    return f"/price/{milliseconds}"


def connect():
    return http.client.HTTPConnection("127.0.0.1", BACKEND)
