"""A back office's batch jobs: office.py mail | credit | books INVOICES PAYMENTS."""

import json
import math
import os
import random
import sys
import time
from email.message import EmailMessage
from pathlib import Path

CURED = bool(os.environ.get("CURED"))


def compose_reminder(customer):
    message = EmailMessage()
    message["To"] = f"customer{customer}@shop.example"
    message["Subject"] = f"Invoice {1000 + customer} is due"
    message.set_content("Please pay within ten days.\n")
    return message.as_bytes()


def spool_reminder(outbox, message):
    outbox.write(message)
    outbox.flush()
    if not CURED:
        time.sleep(0.05)  # The old relay took only twenty messages a second.


def send_reminders():
    with Path("outbox.mbox").open("wb") as outbox:
        for customer in range(5):
            spool_reminder(outbox, compose_reminder(customer))


def simulate_defaults(exposures):
    loss = 0.0
    for _ in range(200):
        for exposure in exposures:
            if random.random() < 1 - math.exp(-exposure / 90000):
                loss += exposure
    return loss / 200


def assess_portfolio():
    exposures = [500 + 37 * loan % 9000 for loan in range(500)]
    return json.dumps({"loans": len(exposures), "loss": simulate_defaults(exposures)})


def find_unpaid(invoices, payments):
    paid = set(payments) if CURED else payments
    unpaid = []
    for invoice in invoices:
        if invoice in paid:
            continue
        unpaid.append(invoice)
    return unpaid


def repeat(job):
    start = time.monotonic()
    for _ in range(3):
        job()
    print(f"ready: {(time.monotonic() - start) / 3 * 1000:.1f} ms", flush=True)
    while time.monotonic() < start + 60:
        job()


def main(job, *files):
    if job == "books":
        invoices, payments = (Path(name).read_text().split() for name in files)
        print(*find_unpaid(invoices, payments), sep="\n")
    else:
        repeat({"mail": send_reminders, "credit": assess_portfolio}[job])


if __name__ == "__main__":
    main(*sys.argv[1:])
