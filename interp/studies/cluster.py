"""Run a study's jobs on Ray.

A `Worker` is an actor that serves one model, and holds that model's GPUs until it has no cell left.
Each takes a whole case at a time, and only once Ray has found it room, so no cell waits behind a
worker that cannot start. Results come back one by one, and only the driver writes.
"""

import socket
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from math import ceil
from typing import Any
from urllib.parse import urlsplit

from interp.errors import InterpError, first_line
from interp.extras import require
from interp.results.study import Outcome
from interp.studies.grid import Job
from interp.studies.worker import Failure, Worker

Finished = Iterator[tuple[Job, Outcome | Failure]]


@dataclass
class _Queue:
    """One model's cases, and what a worker for them needs."""

    needs: dict[str, float]
    cases: deque[deque[Job]]


@dataclass
class _Lane:
    queue: _Queue
    actor: Any
    case: deque[Job] = field(default_factory=deque)
    """Its first job is the one that is running. It is empty while the actor starts."""


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster that is already running. None is ever started."""
    ray = require("ray", "ray")
    if ray.is_initialized():
        raise InterpError("This process is already connected to Ray; call `ray.shutdown()` first.")
    fix = "start one with `ray start --head`, and give its address as HOST:PORT, or auto"
    try:
        if address != "auto":
            head = urlsplit(address if "//" in address else f"//{address}")
            if not (head.hostname and head.port):
                raise ValueError("that is not an address")
            # Ray itself would go on trying for minutes.
            socket.create_connection((head.hostname, head.port), timeout=10).close()
        ray.init(address, logging_level="error")
    except (OSError, ValueError) as error:
        raise InterpError(
            f"Cannot join Ray at {address!r} ({first_line(error)}); {fix}."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def run_on_ray(jobs: Sequence[Job]) -> Finished:
    ray = require("ray", "ray")
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    queues = []
    for queue in _queues(jobs, has_gpus=any(node.get("GPU") for node in nodes)):
        if _room(queue.needs, nodes):
            queues.append(queue)
            continue
        failure = Failure(
            f"No machine in the cluster has {queue.needs['GPU']:g} GPUs and {queue.needs['CPU']:g} "
            "CPUs; lower the model's `gpus` or `cpus`, or add one."
        )
        yield from ((job, failure) for case in queue.cases for job in case)

    waiting: dict[Any, _Lane] = {}
    actor_class = ray.remote(Worker)

    def start(queue: _Queue) -> None:
        asked = actor_class.options(num_gpus=queue.needs["GPU"], num_cpus=queue.needs["CPU"])
        actor = asked.remote()
        waiting[actor.__ray_ready__.remote()] = _Lane(queue, actor)

    # The models share the cluster evenly, and each gets one worker before any gets a second.
    shares = [[q] * min(len(q.cases), ceil(_room(q.needs, nodes) / len(queues))) for q in queues]
    for turn in zip_longest(*shares):
        for queue in filter(None, turn):
            start(queue)

    while any(lane.case or lane.queue.cases for lane in waiting.values()):
        [answer], _ = ray.wait(list(waiting))
        lane = waiting.pop(answer)
        queue = lane.queue
        try:
            outcome = ray.get(answer)
        except ray.exceptions.RayError as error:
            # The cell that it was running fails. One that could not start takes a case with it,
            # so that a machine on which no worker can start does not keep the study going.
            lost = (
                [lane.case.popleft()] if lane.case else queue.cases.popleft() if queue.cases else []
            )
            failure = Failure(f"Its Ray worker died: {first_line(error)}", str(error))
            yield from ((job, failure) for job in lost)
            ray.kill(lane.actor)
            queue.cases.extendleft([lane.case] if lane.case else [])
            if queue.cases:
                start(queue)
            continue
        if lane.case:
            yield lane.case.popleft(), outcome
        if not lane.case and queue.cases:
            lane.case = queue.cases.popleft()
        if lane.case:
            waiting[lane.actor.run.remote(lane.case[0])] = lane
        else:
            ray.kill(lane.actor)  # Its GPUs go to the next model.


def _queues(jobs: Sequence[Job], *, has_gpus: bool) -> list[_Queue]:
    grouped: dict[tuple[str, float, int], dict[str, deque[Job]]] = {}
    for job in jobs:
        gpus = float(has_gpus) if job.model.gpus is None else job.model.gpus
        cases = grouped.setdefault((job.model_key, gpus, job.model.cpus), {})
        cases.setdefault(job.case_key, deque()).append(job)
    return [
        _Queue({"GPU": gpus, "CPU": cpus}, deque(cases.values()))
        for (_, gpus, cpus), cases in grouped.items()
    ]


def _room(needs: dict[str, float], nodes: Sequence[dict[str, float]]) -> int:
    """How many such workers the cluster could hold."""
    wanted = {name: amount for name, amount in needs.items() if amount}
    return sum(min(int(node.get(name, 0) / n) for name, n in wanted.items()) for node in nodes)
