"""Sends GETs to loopback: traffic.py SECONDS PORT:PER_SECOND:PATH...

Each argument is one client, which has one request open at a time. {n} in a path is a running
number. Unlike the scorecard's load, it keeps its pace and outlives errors, as a service's users do.
"""
import http.client
import itertools
import random
import sys
import threading
import time


def client(port: int, per_second: float, path: str) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    due = time.monotonic()
    for number in itertools.count(1):
        try:
            connection.request("GET", path.replace("{n}", str(number)))
            response = connection.getresponse()
            response.read()
            if response.status != 200:
                print(f"GET {path} gave {response.status}", flush=True)
        except (OSError, http.client.HTTPException) as error:
            print(f"GET {path} failed: {error!r}", flush=True)
            connection.close()
        # Clients that kept in step would always meet each other. One that was held up does not
        # catch up, since that burst would be an incident of its own.
        due = max(due + random.uniform(0.5, 1.5) / per_second, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))


def main() -> None:
    for argument in sys.argv[2:]:
        port, per_second, path = argument.split(":", 2)
        arguments = (int(port), float(per_second), path)
        threading.Thread(target=client, args=arguments, daemon=True).start()
    time.sleep(float(sys.argv[1]))


main()
