"""An aiohttp news feed."""
import os
import time

import aiohttp
from aiohttp import web

import common

routes = web.RouteTableDef()


async def fetch_offers(session):
    async with session.get(f"http://127.0.0.1:{common.BACKEND}{common.price_path(60)}") as reply:
        return await reply.text()


def verify_captcha():
    time.sleep(0 if common.CURED else 0.05)


def authenticate(user):
    verify_captcha()
    return user


def diff_revisions(length):
    changes = 0
    for position in range(length):
        changes += position * 31 % 17 == 0
    return changes


@routes.get("/home")
async def home(request):
    return web.Response(text=await fetch_offers(request.app["session"]))


@routes.get("/login")
async def login(request):
    return web.Response(text=authenticate("guest"))


@routes.get("/history")
async def history(request):
    return web.json_response(diff_revisions(10 if common.CURED else 600000))


@routes.get("/health")
async def health(request):
    return web.Response(text="ok")


async def application():
    app = web.Application()
    app["session"] = aiohttp.ClientSession()
    app.add_routes(routes)
    return app


common.start_up()
web.run_app(application(), host="127.0.0.1", port=int(os.environ["PORT"]), print=None)
