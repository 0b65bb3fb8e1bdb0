"""A WSGI application, each of whose pages is slow for a known reason."""
import concurrent.futures
import functools
import os
import socket
import time

import psycopg2

BACKEND = int(os.environ["BACKEND"])
POOL = concurrent.futures.ThreadPoolExecutor(1)


@functools.cache
def redis():
    return socket.create_connection(("127.0.0.1", BACKEND)).makefile("rwb")


@functools.cache
def postgres():
    connection = psycopg2.connect(
        host="127.0.0.1", port=BACKEND, user="postgres", sslmode="disable", gssencmode="disable")
    connection.autocommit = True
    return connection.cursor()


def nap(milliseconds):
    time.sleep(milliseconds / 1000)


def crunch(milliseconds):
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        sum(range(10000))


def ask_pool(milliseconds):
    POOL.submit(nap, milliseconds).result()


def hold_worker(milliseconds):
    print("busy", flush=True)
    nap(milliseconds)


def load_cart(items):
    for item in range(items):
        redis().write(b"*2\r\n$3\r\nGET\r\n$8\r\nitem:%03d\r\n" % item)
        redis().flush()
        assert redis().readline() == b"$-1\r\n"


def update_order(order):
    postgres().execute("UPDATE orders SET total = total + 1 WHERE id = %s", [order])


PAGES = {
    "nap": nap,
    "crunch": crunch,
    "pool": ask_pool,
    "busy": hold_worker,
    "cart": load_cart,
    "orders": update_order,
}


def application(request, start_response):
    """Serves /PAGE?NUMBER and /PAGE/NUMBER."""
    _, page, *rest = request["PATH_INFO"].split("/")
    PAGES[page](int(rest[0] if rest else request["QUERY_STRING"]))
    start_response("200 OK", [("Content-Length", "3")])
    return [b"ok\n"]


print("ready", flush=True)
