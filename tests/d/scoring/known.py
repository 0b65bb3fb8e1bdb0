"""What the process does while each script runs. The answers follow from this."""

import ctypes
import mmap
import os
import signal
import socket
import threading
import time

LIBC = ctypes.CDLL(None)
DATA = "/var/tmp/data"
REQUEST = b"GET http://shop.test/shop/cart HTTP/1.1\r\n\r\n".ljust(1000)


def files():
    """Writes 10 times 4,096 bytes to the disk, and reads them back in one call."""
    file = os.open(DATA, os.O_CREAT | os.O_RDWR | os.O_TRUNC)
    for _ in range(10):
        os.write(file, bytes(4096))
    os.fsync(file)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    os.pread(file, 40960, 0)
    mmap.mmap(file, 4096).close()
    os.close(file)
    os.stat(DATA)
    os.close(LIBC.creat(b"/var/tmp/made", 0o600))
    LIBC.open(b"/nonexistent", 0)


def network():
    """Sends 1,000 bytes to port 80 and gets 30, is refused at 81, and sends a datagram of 100."""
    listener = socket.create_server(("127.0.0.2", 80))
    client = socket.socket()
    client.connect(("127.0.0.2", 80))
    server = listener.accept()[0]
    os.write(client.fileno(), REQUEST)
    os.read(server.fileno(), 1000)
    os.write(server.fileno(), bytes(30))
    os.read(client.fileno(), 30)
    for end in client, server, listener:
        end.close()
    socket.socket().connect_ex(("127.0.0.2", 81))
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("127.0.0.9", 53))
    datagrams.sendto(bytes(100), ("127.0.0.9", 53))
    socket.getaddrinfo(b"127.0.0.7", None, flags=socket.AI_NUMERICHOST)


def processes():
    """Runs `echo hello`, sends itself signal 10 three times, sets its user, and logs a line."""
    if os.fork() == 0:
        os.execv("/bin/echo", ["echo", "hello"])
    os.wait()
    signal.signal(signal.SIGUSR1, lambda *_: None)
    for _ in range(3):
        os.kill(os.getpid(), signal.SIGUSR1)
    os.setuid(0)
    LIBC.syslog(7, b"%s", b"a line for the log")


def keys():
    """Reads `a` and then `b` from its standard input, and writes a line to its output."""
    reader, writer = os.pipe()
    os.dup2(reader, 0)
    os.write(writer, b"ab")
    os.read(0, 1)
    os.read(0, 1)
    os.write(1, b"half done\0")


def locks():
    """Has two threads take turns on one descriptor."""
    file = os.open("/var/tmp/shared", os.O_CREAT | os.O_WRONLY | os.O_SYNC)
    others = threading.Thread(target=lambda: [os.write(file, b"x") for _ in range(4)])
    others.start()
    for _ in range(4):
        os.write(file, b"x")
    others.join()


def full_window():
    """Sends to port 82 until the receiver's window has closed, and then receives it."""
    listener = socket.create_server(("127.0.0.2", 82))
    client = socket.create_connection((b"127.0.0.2", 82))
    server = listener.accept()[0]
    sent = client.send(bytes(1 << 20), socket.MSG_DONTWAIT)
    time.sleep(0.5)
    server.recv(sent, socket.MSG_WAITALL)


def long_reads():
    """Reads 4 MiB from the disk, which even an emulator's does not have at once."""
    file = os.open(DATA, os.O_RDWR)
    os.write(file, bytes(4 << 20))
    os.fsync(file)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    os.pread(file, 4 << 20, 0)


def fib(number):
    return number if number < 2 else fib(number - 1) + fib(number - 2)


def work():
    """Calls `fib` 15 times and `getppid` 500, takes 1 MiB of heap, runs 0.2 s and sleeps 0.1."""
    fib(5)
    for _ in range(500):
        os.getppid()
    LIBC.sbrk(4096)
    LIBC.sbrk(1 << 20)
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        sum(range(1000))
    time.sleep(0.1)


# These would disturb the other answers, so they are only for the scripts that have these words.
EXTRAS = {"lockstat": locks, "tcp_window": full_window, "wait-start": long_reads}


def run(script):
    extras = [part for word, part in EXTRAS.items() if word in script]
    for part in [files, network, processes, keys, work, *extras]:
        part()
