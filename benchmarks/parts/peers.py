"""Each peer on each workload, or how it failed."""

import importlib
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil
from distributed import Client
from measuring import SPAWN, cached, cluster, described, scan, seconds_of, timed
from options import Options
from peers import LIBRARIES, PEERS
from recovery import found
from workloads import WORKLOADS

NAMES = list(PEERS)
_LONGEST_PAUSE = 10
_MOST_DRIVER_BYTES = 4e9


def measure(options: Options) -> Iterator[dict]:
    for name in options.chosen(WORKLOADS):
        paths, unit = cached(options.workload(name).store(options.folder)), None
        for peer in options.chosen(PEERS):
            with cluster() as client:
                unit = unit or seconds_of(scan, paths)
                yield {"case": [name, peer], **_outcome(client, options, name, peer, unit)}


def _outcome(client: Client, options: Options, name: str, peer: str, unit: float) -> dict:
    """The peer has a process of its own, since nothing else can be stopped at any point."""
    ours, theirs = SPAWN.Pipe()
    arguments = theirs, client.scheduler.address, options, name, peer, unit
    process = SPAWN.Process(target=_run, args=arguments)
    process.start()
    theirs.close()
    try:
        return ours.recv() or _failure(client, ours, process.pid, options, unit) or ours.recv()
    except EOFError:
        return {"failure": "its process died"}
    finally:
        process.kill()
        process.join()


def _failure(client: Client, pipe: Connection, pid: int, options: Options, unit: float) -> dict:
    """Wait for the peer, and give up at the first sign that it will not finish."""
    workers = set(client.scheduler_info()["workers"])
    started = moving = time.monotonic()
    while not pipe.poll(0.5):
        now, states = time.monotonic(), client.scheduler_info()["workers"]
        if workers - set(states):
            return {"failure": "worker killed"}
        if any(state["status"] != "paused" for state in states.values()):
            moving = now
        if now - moving > _LONGEST_PAUSE:
            return {"failure": "workers stalled for memory"}
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).memory_info().rss > _MOST_DRIVER_BYTES:
                return {"failure": f"driver over {_MOST_DRIVER_BYTES / 1e9:g} GB"}
        if now - started > options.peer_limit * unit:
            return {"failure": f"over {options.peer_limit:g} scans"}
    return {}


def _run(
    pipe: Connection, address: str, options: Options, name: str, peer: str, unit: float
) -> None:
    """Sends None as the clock starts, and then the outcome."""
    try:
        workload = options.workload(name)
        paths = workload.store(options.folder)
        with Client(address) as client:
            if library := LIBRARIES.get(peer):
                importlib.import_module(library)
                client.run(lambda: bool(importlib.import_module(library)))
            pipe.send(None)
            seconds, vectors = timed(PEERS[peer], workload, paths)
            pipe.send({"scans": seconds / unit, "found": found(workload, vectors)})
    except Exception as error:
        pipe.send({"failure": described(error)})


def rows(records: list[dict]) -> Iterator[dict]:
    for name in WORKLOADS:
        cells = {
            record["case"][1]: f"failed: {record['failure'].partition(':')[0]}"
            if "failure" in record
            else f"{record['scans']:.1f} scans, {record['found']} found"
            for record in records
            if record["case"][0] == name
        }
        if cells:
            yield {"workload": name, **{peer: cells.get(peer, "not run") for peer in PEERS}}
