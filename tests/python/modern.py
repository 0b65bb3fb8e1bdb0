"""The part of known.py that Python 2.7 cannot parse."""
import asyncio


def inner():
    try:
        yield 1
    except KeyError:
        yield 2


def outer():
    yield from inner()


async def ticks():
    for tick in range(3):
        await asyncio.sleep(0)
        yield tick


async def consume():
    return [tick async for tick in ticks()]


async def forever():
    await asyncio.Event().wait()


async def tasks():
    stuck = asyncio.ensure_future(forever())
    await asyncio.gather(*[consume() for _ in range(20)])
    stuck.cancel()
    await asyncio.gather(stuck, return_exceptions=True)


def größe_名前():
    pass


def main():
    for _ in range(50):
        generator = outer()
        next(generator)
        generator.throw(KeyError())
        generator.close()
        größe_名前()
    asyncio.run(tasks())
