"""A consumer of messages that keeps a copy of each for good."""
import time

import common

seen = []


def decode_message():
    return bytearray(100000).hex()


def archive_payload(message):
    seen.append(message.encode())


def consume():
    archive_payload(decode_message())


common.start_up()
print("ready", flush=True)
for _ in range(5000):
    consume()
    time.sleep(0.008)
