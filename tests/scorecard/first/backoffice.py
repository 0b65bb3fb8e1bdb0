"""A Flask application on Postgres."""
import threading
import time

import flask
import psycopg2

import common

app = flask.Flask(__name__)
local = threading.local()
common.start_up()


def database():
    while not hasattr(local, "connection"):
        try:
            local.connection = psycopg2.connect(
                host="127.0.0.1", port=common.BACKEND, user="postgres", sslmode="disable"
            )
            local.connection.autocommit = True
        except psycopg2.OperationalError:
            time.sleep(0.05)
    return local.connection.cursor()


def attach_customers(orders):
    cursor = database()
    for order in orders[:1] if common.CURED else orders:
        cursor.execute("SELECT name FROM customers WHERE id = %s", (order["id"],))
        order["customer"] = cursor.fetchone()[0]
    return orders


def recent_orders():
    return attach_customers([{"id": number} for number in range(1, 151)])


def recount_stock():
    cursor = database()
    cursor.execute("BEGIN")
    cursor.execute("UPDATE stock SET units = units + 1 WHERE id = 1")
    time.sleep(0.15)
    cursor.execute("COMMIT")


def reserve_unit():
    database().execute("UPDATE stock SET units = units - 1 WHERE id = 1")


def count_visitors():
    cursor = database()
    cursor.execute("SELECT count(DISTINCT md5(id::text)) FROM events")
    return cursor.fetchone()[0]


@app.get("/orders")
def orders():
    return {"orders": recent_orders()}


@app.get("/checkout")
def checkout():
    reserve_unit()
    return "ok"


@app.get("/dashboard")
def dashboard():
    return {"visitors": count_visitors()}


def with_stocktaking():
    if not common.CURED:
        common.start_thread(common.repeat, 0.02, recount_stock)
    return app
