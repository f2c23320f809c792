"""Fetches one order after another with an aiohttp client that holds a login cookie."""

import asyncio
import itertools
import os

from aiohttp import ClientSession, CookieJar, web

PORT = int(os.environ["PORT"])


async def log_in(_request: web.Request) -> web.Response:
    response = web.Response()
    response.set_cookie("login", "clerk")
    return response


async def show_order(request: web.Request) -> web.Response:
    return web.json_response({"order": request.match_info["number"], "paid": True})


async def fetch_order(client: ClientSession, number: int) -> bool:
    async with client.get(f"/orders/{number}/status") as response:
        return (await response.json())["paid"]


async def main() -> None:
    app = web.Application()
    app.router.add_get("/login", log_in)
    app.router.add_get("/orders/{number}/status", show_order)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", PORT).start()
    # The jar accepts cookies from a numeric address only when it is told to.
    jar = CookieJar(unsafe=True)
    async with ClientSession(f"http://127.0.0.1:{PORT}", cookie_jar=jar) as client:
        (await client.get("/login")).release()
        for n in itertools.count(1):
            await fetch_order(client, n)
            if n == 200:
                print("ready", flush=True)
            await asyncio.sleep(0.006)


asyncio.run(main())
