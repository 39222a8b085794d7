"""Turns concurrent calls into batches, for a model that one thread may use at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

import anyio

Request = TypeVar("Request")
Reply = TypeVar("Reply")

GATHER_SECONDS = 0.02
"""How long a batch waits for calls that started together with its first."""


class Batcher(Generic[Request, Reply]):
    """Whichever call gets the lock answers all that are waiting, in a worker thread."""

    def __init__(self, answer: Callable[[Sequence[Request]], Sequence[Reply]]) -> None:
        self._answer, self._lock = answer, anyio.Lock()
        self._waiting: dict[Future[Reply], Request] = {}

    async def __call__(self, request: Request) -> Reply:
        reply: Future[Reply] = Future()
        self._waiting[reply] = request
        try:
            async with self._lock:
                if not reply.done():
                    await anyio.sleep(GATHER_SECONDS)
                    batch, self._waiting = self._waiting, {}
                    await anyio.to_thread.run_sync(self._settle, batch)
        finally:
            self._waiting.pop(reply, None)  # Still there only if this call was cancelled.
        return reply.result()

    def _settle(self, batch: dict[Future[Reply], Request]) -> None:
        try:
            answers = self._answer(list(batch.values()))
        except Exception as error:
            if len(batch) == 1:
                next(iter(batch)).set_exception(error)
                return
            # Halving finds the requests at fault, so that the others still get their answers.
            pairs = list(batch.items())
            self._settle(dict(pairs[::2]))
            self._settle(dict(pairs[1::2]))
        else:
            for reply, answer in zip(batch, answers, strict=True):
                reply.set_result(answer)
