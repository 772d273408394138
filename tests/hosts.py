"""Two hosts on one machine, for tests that run inside `sealed` namespaces.

Each is a network namespace with nothing but loopback, and a range of ports of its own. It listens
on the other's range, and relays what arrives there through a Unix socket: a link that is slow, and
can be cut.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import multiprocessing
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

# Nothing but loopback, and every process ends with the first.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
PORTS = [range(20_000, 20_600), range(21_000, 21_600)]
FIXED_PORTS = 10  # at the start of a range, which the system doesn't hand out
DELAY = 0.02  # seconds, each way


def sealed(module, *words, timeout=420):
    """Runs a module as the first process of its own namespaces, and returns all that it printed."""
    import pytest  # here, since the relays start quicker without it

    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("this may only run in its own network and PID namespaces, and unshare fails")
    result = subprocess.run(
        [*UNSHARE, sys.executable, "-m", module, *words],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": ""},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def isolate(first=True):
    if (first and os.getpid() != 1) or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this needs a PID namespace, and a network namespace with nothing but loopback")
    set_flags, up_and_loopback = 0x8914, 0x1 | 0x8
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up_and_loopback))


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


class Hosts:
    """This process is on host 0. `folder` needs a short path."""

    def __init__(self, folder):
        isolate()
        self.cut = Path(folder, "cut")  # the link drops everything while this file exists
        relay = [sys.executable, "-m", "tests.hosts", folder]
        subprocess.Popen([*relay, "0"])
        self._other = subprocess.Popen(["unshare", "--net", *relay, "1"]).pid
        wait_for(lambda: all(Path(folder, f"{host}.socket").exists() for host in (0, 1)))

    def start(self, host, *words):
        there = ["nsenter", f"--net=/proc/{self._other}/ns/net"] * host
        return subprocess.Popen([*there, *map(str, words)])

    def fork(self, host, function):
        """Runs a function in a copy of this process, which has nothing to import again."""

        def there():
            if host:
                with Path(f"/proc/{self._other}/ns/net").open() as namespace:
                    assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            sys.exit(function())

        process = multiprocessing.get_context("fork").Process(target=there)
        process.start()
        return process


async def _pipe(reader, writer, delay, cut):
    queue = asyncio.Queue()

    async def deliver():
        while True:
            due, data = await queue.get()
            await asyncio.sleep(due - time.monotonic())
            while cut.exists():
                await asyncio.sleep(0.1)
            if not data:
                return writer.close()
            writer.write(data)

    delivering = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 20):
            queue.put_nowait((time.monotonic() + delay, data))
    queue.put_nowait((0, b""))
    await delivering


async def _relay(folder, host):
    cut = folder / "cut"

    async def outgoing(reader, writer):
        far_reader, far = await asyncio.open_unix_connection(folder / f"{1 - host}.socket")
        far.write("{} {}\n".format(*writer.get_extra_info("sockname")).encode())
        await asyncio.gather(_pipe(reader, far, DELAY, cut), _pipe(far_reader, writer, DELAY, cut))

    async def incoming(reader, writer):
        address, port = (await reader.readline()).decode().split()
        for _ in range(600):  # the caller already takes itself for connected
            with contextlib.suppress(ConnectionRefusedError):
                near_reader, near = await asyncio.open_connection(address, int(port))
                await asyncio.gather(
                    _pipe(reader, near, 0, cut), _pipe(near_reader, writer, 0, cut)
                )
                return
            await asyncio.sleep(0.1)
        writer.close()

    for port in PORTS[1 - host]:
        await asyncio.start_server(outgoing, "0.0.0.0", port)
    server = await asyncio.start_unix_server(incoming, folder / f"{host}.socket")
    await server.serve_forever()


if __name__ == "__main__":
    isolate(first=False)
    own = PORTS[int(sys.argv[2])]
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text(f"{own[FIXED_PORTS]} {own[-1]}")
    asyncio.run(_relay(Path(sys.argv[1]), int(sys.argv[2])))
