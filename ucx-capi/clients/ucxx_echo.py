"""UCXX: its settings, and an echo of tagged and active messages between a listener and a client."""

import asyncio
import multiprocessing

import numpy as np
import ucxx
from ucxx._lib_async import Endpoint


SIZES = [1, 4096, 5 << 20]


async def echo(endpoint: Endpoint) -> None:
    for size in SIZES:
        message = np.empty(size, dtype=np.uint8)
        await endpoint.recv(message)
        await endpoint.send(message)
        await endpoint.am_send(await endpoint.am_recv())
    await endpoint.recv(np.empty(1, dtype=np.uint8))
    await endpoint.close()


async def ask(port: int) -> None:
    endpoint = await ucxx.create_endpoint("127.0.0.1", port)
    for size in SIZES:
        message = np.random.default_rng(size).integers(0, 256, size, dtype=np.uint8)
        answer = np.empty_like(message)
        await endpoint.send(message)
        await endpoint.recv(answer)
        assert np.array_equal(answer, message)
        await endpoint.am_send(message)
        assert bytes(await endpoint.am_recv()) == message.tobytes()
    await endpoint.send(np.zeros(1, dtype=np.uint8))
    await endpoint.close()


def client(port: int) -> None:
    asyncio.run(ask(port))


async def main() -> None:
    try:
        ucxx.init({"SEG_SIZE": "junk"})
        raise AssertionError("junk was accepted")
    except ucxx.exceptions.UCXInvalidParamError:
        ucxx.init({"SEG_SIZE": "3M"})
    assert ucxx.get_config()["SEG_SIZE"] == "3M"
    listener = ucxx.create_listener(echo)
    child = multiprocessing.get_context("spawn").Process(target=client, args=(listener.port,))
    child.start()
    await asyncio.to_thread(child.join)
    assert child.exitcode == 0
    listener.close()


if __name__ == "__main__":
    asyncio.run(main())
