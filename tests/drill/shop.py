"""The drill's service, a WSGI application on Redis and Postgres. It is healthy until provoked."""
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import psycopg2
import redis

# A deploy puts another release of this module in the current folder.
import pricing

PREVIEW_BYTES = 2_000_000
# The leak has an end, so that no mistake in the traffic can fill the machine.
MOST_PREVIEWS = 600

cache = redis.Redis("127.0.0.1", int(os.environ["REDIS"]))
local = threading.local()
shelves = threading.Lock()
ledger = threading.Lock()
previews: list[bytes] = []


def database() -> Any:
    if not hasattr(local, "connection"):
        local.connection = psycopg2.connect(
            host="127.0.0.1", port=os.environ["POSTGRES"], user="postgres", sslmode="disable")
        local.connection.autocommit = True
    return local.connection.cursor()


def load_cart(user: int) -> None:
    cache.incr(f"visits:{user % 100}")
    cache.hgetall(f"cart:{user % 100}")


def reserve_stock(_order: int) -> None:
    database().execute("UPDATE stock SET units = units - 1 WHERE id = 1")


def append_journal(order: int) -> None:
    with open("journal", "a") as journal:
        print(order, file=journal, flush=True)
        os.fsync(journal.fileno())


def move_stock(_item: int) -> None:
    with shelves:
        # This is time enough for an audit that comes at once to take the other lock.
        time.sleep(0.5)
        with ledger:
            pass


def audit_stock(_item: int) -> None:
    with ledger:
        time.sleep(0.5)
        with shelves:
            pass


def remember_preview(item: int) -> None:
    if len(previews) < MOST_PREVIEWS:
        previews.append(bytes([1 + item % 255]) * PREVIEW_BYTES)


PAGES: dict[str, Callable[[int], object]] = {
    "cart": load_cart,
    "quote": pricing.quote,
    "checkout": reserve_stock,
    "pay": append_journal,
    "move": move_stock,
    "audit": audit_stock,
    "preview": remember_preview,
}


def application(request: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    """Serves /PAGE/NUMBER."""
    _, page, number = request["PATH_INFO"].split("/")
    PAGES[page](int(number))
    start_response("200 OK", [("Content-Length", "3")])
    return [b"ok\n"]
