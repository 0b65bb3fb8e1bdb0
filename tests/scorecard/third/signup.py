"""A sign-up service in aiohttp, which checks postal addresses with a partner's SDK."""
import asyncio
import http.client
import os
import time

from aiohttp import web

CURED = bool(os.environ.get("CURED"))
drafts = {}


def verify_address(postcode):
    connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["BACKEND1"]), timeout=5)
    try:
        connection.request("GET", f"/addresses?postcode={postcode}")
        return connection.getresponse().read().decode()
    finally:
        connection.close()


async def register(request):
    user = request.match_info["user"]
    drafts[user] = time.monotonic()
    address = await asyncio.to_thread(verify_address, user) if CURED else verify_address(user)
    return web.json_response({"user": user, "address": address})


async def availability(request):
    return web.json_response({"free": request.match_info["user"] not in drafts})


async def main():
    app = web.Application()
    app.add_routes([web.get("/join/{user}", register), web.get("/name/{user}", availability)])
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(os.environ["PORT"])).start()
    for _ in range(240):
        await asyncio.sleep(0.5)
        for user in [user for user, made in drafts.items() if made < time.monotonic() - 10]:
            del drafts[user]
    await runner.cleanup()


asyncio.run(main())
