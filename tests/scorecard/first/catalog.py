"""A Flask catalogue."""
import itertools
import time

import flask

import common

app = flask.Flask(__name__)
views = itertools.count(1)
common.start_up()


def score_products(count):
    best = 0
    for product in range(count):
        best = max(best, product * product % 9973)
    return best


def recommendations():
    return {"best": score_products(10 if common.CURED else 150000)}


def rebuild_sitemap():
    size = 0
    for page in range(600000):
        size += len(f"/pages/{page}")
    return size


def record_view():
    if next(views) % 50 == 0 and not common.CURED:
        rebuild_sitemap()


def fetch_quote():
    connection = common.connect()
    connection.request("GET", common.price_path(40))
    quote = connection.getresponse().read()
    connection.close()
    return quote


def wait_for_quota():
    time.sleep(0 if common.CURED else 0.06)


def translate(text):
    wait_for_quota()
    return text.upper()


@app.get("/suggest")
def suggest():
    return recommendations()


@app.get("/product/<int:number>")
def product(number):
    record_view()
    return {"number": number}


@app.get("/shipping")
def shipping():
    return {"quote": fetch_quote().decode()}


@app.get("/description")
def description():
    return translate("a chair")


@app.get("/health")
def health():
    return "ok"
