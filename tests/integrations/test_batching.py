import anyio

from interp.integrations.batching import Batcher


def run(numbers, *, impatient=()):
    """Each number's reciprocal or error, and the batches that were tried."""
    batches, replies = [], {}

    def reciprocals(batch):
        batches.append(batch)
        return [1 / number for number in batch]

    async def call(batcher, number):
        with anyio.move_on_after(0.001 if number in impatient else None):
            try:
                replies[number] = await batcher(number)
            except ZeroDivisionError:
                replies[number] = "error"

    async def main():
        batcher = Batcher(reciprocals)
        async with anyio.create_task_group() as group:
            for number in numbers:
                group.start_soon(call, batcher, number)

    anyio.run(main)
    return replies, batches


def test_calls_made_together_share_one_batch():
    assert run([1, 2, 4]) == ({1: 1, 2: 0.5, 4: 0.25}, [[1, 2, 4]])


def test_an_error_goes_only_to_the_call_that_caused_it():
    assert run([1, 0, 2, 4])[0] == {1: 1, 0: "error", 2: 0.5, 4: 0.25}


def test_cancelled_calls_leave_the_batch_even_if_one_was_to_run_it():
    assert run([1, 2, 4], impatient=[1, 4]) == ({2: 0.5}, [[2]])
