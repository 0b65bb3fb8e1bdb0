"""A mail service, with a child that keeps the spool's file lock for too long."""
import fcntl
import os
import signal
import time

import flask

import common

app = flask.Flask(__name__)


def compact_spool():
    with open("spool.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        time.sleep(0 if common.CURED else 0.12)


def append_message():
    with open("spool.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.write("message\n")


@app.get("/send")
def send():
    append_message()
    return "ok"


if os.fork() == 0:
    signal.alarm(60)
    common.repeat(0.02, compact_spool)
common.start_up()
