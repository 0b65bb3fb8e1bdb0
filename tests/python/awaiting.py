"""Tasks of asyncio that await each other in every common way: awaiting.py CASE."""
import asyncio
import os
import sys
import time

CALLS = 20


async def leaf():
    for _ in range(CALLS):
        await asyncio.sleep(0)
        os.getppid()  # leaf


async def by_await():
    await asyncio.ensure_future(leaf())  # by_await


async def by_gather():
    await asyncio.gather(leaf(), asyncio.sleep(0))  # by_gather


async def by_wait_for():
    await asyncio.wait_for(leaf(), 60)  # by_wait_for


async def by_wait():
    await asyncio.wait([asyncio.ensure_future(leaf())])  # by_wait


async def by_shield():
    await asyncio.shield(leaf())  # by_shield


async def by_later_callback():
    task = asyncio.ensure_future(leaf())
    task.add_done_callback(id)
    await task  # by_later_callback


async def by_generator():
    async def results():
        yield await asyncio.ensure_future(leaf())

    async for _ in results():  # by_generator
        pass


async def by_group():
    if not hasattr(asyncio, "TaskGroup"):
        return
    async with asyncio.TaskGroup() as group:  # by_group
        group.create_task(leaf())


async def not_awaiting():
    task = asyncio.ensure_future(leaf())
    while not task.done():
        await asyncio.sleep(0.001)


async def calls():
    for way in [by_await, by_gather, by_wait_for, by_wait, by_shield, by_later_callback,
                by_generator, by_group, not_awaiting]:
        await asyncio.ensure_future(way())  # calls


async def stuck():
    await asyncio.Event().wait()  # stuck


async def ticking():
    while True:
        await asyncio.sleep(0.003)  # ticking


async def waits():
    """Five tasks await: this one, three that are stuck, and one that wakes the loop."""
    everything = asyncio.gather(stuck(), stuck(), stuck(), ticking())
    asyncio.get_running_loop().add_reader(0, os._exit, 0)
    print("ready", flush=True)
    await everything  # waits


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(2000))


async def worker(seconds):
    for _ in range(20):
        spin(seconds / 20)
        await asyncio.sleep(0)


async def heavy():
    await asyncio.gather(worker(0.3), worker(0.3))


async def light():
    await asyncio.ensure_future(worker(0.2))


async def split():
    await asyncio.gather(heavy(), light())


if "GATED" in os.environ and sys.argv[1] != "waits":
    print("ready", flush=True)
    sys.stdin.readline()
asyncio.run(globals()[sys.argv[1]]())
