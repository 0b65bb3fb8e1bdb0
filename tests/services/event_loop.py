"""An asyncio service, which answers /nap?MILLISECONDS after that long."""
import asyncio
import os


async def serve(reader, writer):
    while line := await reader.readline():
        await reader.readuntil(b"\r\n\r\n")
        await asyncio.sleep(int(line.split()[1].partition(b"?")[2]) / 1000)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(os.environ["PORT"]))
    print("ready", flush=True)
    await server.serve_forever()


asyncio.run(main())
