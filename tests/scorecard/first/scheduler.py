"""Two threads take two locks in opposite orders, beside one that goes on working."""
import threading

import common

calendar = threading.Lock()
rooms = threading.Lock()
has_first = threading.Barrier(3)


def book_meeting():
    with calendar:
        has_first.wait()
        with rooms:
            pass


def close_room():
    with rooms:
        has_first.wait()
        with calendar:
            pass


def send_reminders():
    return sum(range(20000))


common.start_up()
common.start_thread(book_meeting)
common.start_thread(close_room)
has_first.wait()
print("ready", flush=True)
common.repeat(0.02, send_reminders)
