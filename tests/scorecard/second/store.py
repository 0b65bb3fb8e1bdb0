"""A shop's Flask service, in front of Postgres or of a partner's HTTP API."""

import functools
import json
import os
import urllib.request

import psycopg2
from flask import Flask

app = Flask(__name__)
CURED = bool(os.environ.get("CURED"))
BACKEND = os.environ["BACKEND1"]


@functools.cache
def database():
    connection = psycopg2.connect(host="127.0.0.1", port=BACKEND, user="postgres")
    connection.autocommit = True
    return connection


def query(statement, *values):
    with database().cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchall()


def call_api(path):
    with urllib.request.urlopen(f"http://127.0.0.1:{BACKEND}{path}", timeout=10) as response:
        return json.load(response)


def recent_orders(customer):
    rows = query("SELECT id, cents FROM orders WHERE customer = %s ORDER BY id DESC", customer)
    return [{"id": number, "cents": cents} for number, cents in rows]


def attach_shipments(orders):
    if CURED:
        numbers = [order["id"] for order in orders]
        states = dict(query("SELECT id, state FROM shipments WHERE id = ANY(%s)", numbers))
        for order in orders:
            order["state"] = states[order["id"]]
        return
    for order in orders:
        order["state"] = query("SELECT state FROM shipments WHERE id = %s", order["id"])[0][0]


def basket_total(basket):
    return sum(199 + 37 * (basket + line) % 900 for line in range(6))


def authorize_card(cents):
    return call_api(f"/payments?cents={cents}")["value"]


@app.get("/history/<int:customer>")
def history(customer):
    orders = recent_orders(customer % 20)
    attach_shipments(orders)
    return {"orders": orders, "spent": sum(order["cents"] for order in orders)}


@app.get("/order/<int:number>")
def show_order(number):
    customer, cents = query("SELECT customer, cents FROM orders WHERE id = %s", number % 3000)[0]
    return {"customer": customer, "cents": cents}


@app.get("/checkout/<int:basket>")
def checkout(basket):
    cents = basket_total(basket)
    return {"cents": cents, "approval": authorize_card(cents)}


@app.get("/pickup/<int:address>")
def pickup(address):
    return {"address": address, "point": call_api(f"/places?address={address}")["value"]}
