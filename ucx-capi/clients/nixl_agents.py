"""Two NIXL agents: one writes to the other, reads it back, notifies it, and then sees it die."""

import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np
from nixl import nixl_agent

BLOCK, BLOCKS = 4096, 1024
EXPECTED = np.random.default_rng(1).integers(0, 256, BLOCK * BLOCKS, dtype=np.uint8)


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"


def open_agent(name: str, memory: np.ndarray) -> nixl_agent:
    agent = nixl_agent(name)
    agent.register_memory([(memory.ctypes.data, memory.size, 0, "")], "DRAM")
    return agent


def target(pipe: Connection) -> None:
    memory = np.zeros_like(EXPECTED)
    agent = open_agent("target", memory)
    pipe.send((agent.get_agent_metadata(), memory.ctypes.data))
    wait_for(lambda: agent.get_new_notifs().get("origin") == [b"WRITE"])
    pipe.send(np.array_equal(memory, EXPECTED))
    pipe.recv()


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    pipe, theirs = spawn.Pipe()
    child = spawn.Process(target=target, args=(theirs,), daemon=True)
    child.start()
    theirs.close()
    memory = EXPECTED.copy()
    agent = open_agent("origin", memory)
    metadata, address = pipe.recv()
    agent.add_remote_agent(metadata)

    def transfer(operation: str) -> None:
        here, there = (
            agent.get_xfer_descs([(start + block * BLOCK, BLOCK, 0) for block in reversed(range(BLOCKS))], "DRAM")
            for start in (memory.ctypes.data, address)
        )
        handle = agent.initialize_xfer(operation, here, there, "target", operation.encode())
        agent.transfer(handle)
        wait_for(lambda: agent.check_xfer_state(handle) == "DONE")

    def fails() -> bool:
        try:
            transfer("READ")
        except Exception as error:
            assert not isinstance(error, AssertionError), error
            return True
        return False

    transfer("WRITE")
    assert pipe.recv(), "the notification came before the bytes"
    memory[:] = 0
    transfer("READ")
    assert np.array_equal(memory, EXPECTED)
    child.kill()
    child.join()
    wait_for(fails)


if __name__ == "__main__":
    main()
