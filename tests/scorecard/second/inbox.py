"""A mail service on aiohttp, which uses a synchronous database driver."""

import functools
import os
import signal

import psycopg2
from aiohttp import web

CURED = bool(os.environ.get("CURED"))
FOLDERS = ["new", "sent", "drafts", "archive"]


@functools.cache
def database():
    connection = psycopg2.connect(host="127.0.0.1", port=os.environ["BACKEND1"], user="postgres")
    connection.autocommit = True
    return connection


def messages_from(sender):
    column = "sender" if CURED else "lower(sender)"
    with database().cursor() as cursor:
        cursor.execute(f"SELECT id, subject FROM messages WHERE {column} = %s", [sender.lower()])
        return cursor.fetchall()


async def search(request):
    user = int(request.match_info["user"]) % 20000
    found = messages_from(f"User{user}@shop.example")
    return web.json_response([{"id": number, "subject": subject} for number, subject in found])


async def folders(_request):
    return web.json_response([{"name": name, "label": name.title()} for name in FOLDERS])


def main():
    signal.alarm(120)
    app = web.Application()
    app.add_routes([web.get("/search/{user}", search), web.get("/folders", folders)])
    web.run_app(app, host="127.0.0.1", port=int(os.environ["PORT"]), print=None)


if __name__ == "__main__":
    main()
