"""A marketplace's back office in Flask, with Postgres and a partner's API behind it."""
import collections
import contextlib
import os
import signal
import threading
import time
import urllib.request

import flask
import psycopg2

CURED = bool(os.environ.get("CURED"))
app = flask.Flask(__name__)
local = threading.local()
hits = collections.Counter()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def query(sql, *values):
    if not hasattr(local, "database"):
        port = os.environ["DATABASE_PORT"]
        local.database = psycopg2.connect(host="127.0.0.1", port=port, user="postgres")
        local.database.autocommit = True
    with local.database.cursor() as cursor:
        cursor.execute(sql, values)
        return cursor.fetchall() if cursor.description else []


@contextlib.contextmanager
def transaction():
    query("BEGIN")
    try:
        yield
    except Exception:
        query("ROLLBACK")
        raise
    query("COMMIT")


def call_partner(path):
    with opener.open(f"http://127.0.0.1:{os.environ['PARTNER_PORT']}{path}", timeout=5) as reply:
        return reply.read().decode()


def sum_order_lines(orders):
    if CURED:
        return dict(query("SELECT ord, sum(cents) FROM lines WHERE ord = ANY(%s) GROUP BY 1",
                          orders))
    totals = {}
    for order in orders:
        totals[order] = sum(row[0] for row in query("SELECT cents FROM lines WHERE ord=%s", order))
    return totals


def settle_wallet(seller):
    with transaction():
        (cents,), = query("SELECT cents FROM wallets WHERE seller=%s FOR UPDATE", seller)
        call_partner(f"/transfers?cents={cents}")
        query("UPDATE wallets SET cents = 0 WHERE seller=%s", seller)
    return cents


def credit_wallet(seller, cents):
    query("UPDATE wallets SET cents = cents + %s WHERE seller=%s", cents, seller)


def book_courier(parcel):
    return call_partner(f"/bookings?parcel={parcel}")


@app.before_request
def count_hit():
    hits[flask.request.endpoint] += 1


@app.get("/statement/<int:seller>")
def statement(seller):
    orders = [row[0] for row in query("SELECT id FROM orders WHERE seller=%s", seller)]
    return {"total": sum(sum_order_lines(orders).values())}


@app.get("/payout/<int:seller>")
def payout(seller):
    return {"paid": settle_wallet(seller)}


@app.get("/sale/<int:seller>")
def sale(seller):
    credit_wallet(seller, 499)
    return {"seller": seller}


@app.get("/label/<int:parcel>")
def label(parcel):
    return {"barcode": f"PK{parcel:09d}", "booking": book_courier(parcel)}


def publish_metrics():
    for _ in range(120):
        time.sleep(1)
        with open(f"metrics.{os.getpid()}", "w") as file:
            print(dict(hits), file=file)
    os.kill(os.getppid(), signal.SIGTERM)


threading.Thread(target=publish_metrics, daemon=True).start()
