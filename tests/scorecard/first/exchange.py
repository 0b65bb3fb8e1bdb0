"""A Flask currency service, whose table is locked while it is refreshed."""
import threading
import time

import flask

import common

app = flask.Flask(__name__)
table_lock = threading.Lock()
rates = {"EUR": 1.0}


def refresh_rates():
    with table_lock:
        time.sleep(0 if common.CURED else 0.12)
        rates["EUR"] += 0.001


def look_up(currency):
    with table_lock:
        return rates[currency]


@app.get("/convert")
def convert():
    return {"amount": 10 * look_up("EUR")}


common.start_up()
common.start_thread(common.repeat, 0.02, refresh_rates)
