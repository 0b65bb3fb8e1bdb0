"""A step of a deployment, which gives replicas far more time than they need."""
import os
import time


def await_replicas():
    time.sleep(0 if os.environ["CURED"] else 0.4)


def apply_change(number):
    with open(f"change.{number}", "w") as record:
        record.write("applied\n")
    await_replicas()


for change in range(3):
    apply_change(change)
