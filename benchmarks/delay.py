"""A TCP relay to a sandbox's API server that holds back all that is sent to it, as distance would."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.process import LOOPBACK, Process, free_port


@contextlib.contextmanager
def distant(sandbox: Sandbox, seconds: float) -> Iterator[Path]:
    """Gives a kubeconfig through which each call takes that much longer."""
    port = free_port()
    command = [sys.executable, "-m", __name__, str(port), str(sandbox.port), str(seconds)]
    relay = Process(command, sandbox.directory / f"relay-{port}.log", cwd=Path(__file__).parents[1])
    try:
        relay.wait_until(lambda: "listening" in relay.output())
        yield sandbox.write_kubeconfig(sandbox.directory / "distant", url=f"https://{LOOPBACK}:{port}")
    finally:
        relay.kill()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, seconds: float) -> None:
    later = asyncio.get_running_loop().call_later
    with contextlib.suppress(ConnectionError):
        while data := await source.read(1 << 16):
            if seconds:
                later(seconds, sink.write, data)
            else:
                sink.write(data)
                await sink.drain()
    later(seconds, sink.close)


async def _serve(port: int, target: int, seconds: float) -> None:
    async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(LOOPBACK, target)
        await asyncio.gather(_copy(from_client, to_server, seconds), _copy(from_server, to_client, 0))

    server = await asyncio.start_server(relay, LOOPBACK, port, backlog=1024)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
