"""Idle workers do another task's jobs: in order, within bounds, and never after it has ended."""

import random
import threading
import time
from contextvars import ContextVar
from functools import partial

import pytest

from firstseen.runtime import crew
from firstseen.runtime.crew import Job, spread
from firstseen.runtime.resources import open_engine
from firstseen.runtime.tasks import Task

PATIENCE_SECONDS = 60


def on_threads(workers, *functions):
    with open_engine({"workers": workers, "memory": "1GiB"}) as engine:
        return engine.run("stage", [Task(function) for function in functions], in_bytes=True)


def results_of(works, size=1):
    with spread(Job(size, work) for work in works) as results:
        return list(results)


def after(seconds, value):
    time.sleep(seconds)
    return value


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_results_come_in_order(workers):
    chance = random.Random(workers)
    lists = [[chance.random() / 1000 for _ in range(count)] for count in (0, 1, 30, 200)]
    tasks = [partial(results_of, [partial(after, n, n) for n in each]) for each in lists]
    assert on_threads(workers, *tasks) == lists


def test_all_workers_help_one_task_and_see_its_context():
    meeting, name = threading.Barrier(4, timeout=PATIENCE_SECONDS), ContextVar("name")

    def work():
        meeting.wait()
        return name.get()

    def task():
        name.set("mine")
        return results_of([work] * 8)

    assert on_threads(4, task) == [["mine"] * 8]


@pytest.mark.parametrize(("size", "most"), [(crew._AHEAD_BYTES // 2, 4), (1 << 30, 1)])
def test_work_ahead_is_bounded_by_its_size(size, most):
    made, ahead = [], []

    def jobs():
        for number in range(20):
            made.append(number)
            yield Job(size, partial(int, number))

    def task():
        with spread(jobs()) as results:
            for number in results:
                time.sleep(0.005)
                ahead.append(len(made) - number)

    on_threads(3, task)
    assert max(ahead) <= most


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("culprit", ["job", "source", "consumer"])
def test_the_first_failure_in_order_is_raised_and_nothing_goes_on(workers, culprit):
    running, seen, closed = set(), [], []

    def work(number):
        running.add(number)
        time.sleep(0.02 if number in (3, 5) else 0)
        running.remove(number)
        if number == 4 or (number == 3 and culprit == "job"):
            raise ValueError(number)
        return number

    def jobs():
        try:
            for number in range(1000):
                if number == 3 and culprit == "source":
                    raise ValueError(number)
                yield Job(1 << 20, partial(work, number))
        finally:
            closed.append(True)

    def consume(source):
        with spread(source) as results:
            for number in results:
                if number == 3:
                    raise ValueError(number)
                seen.append(number)

    def task():
        source = jobs()
        with pytest.raises(ValueError, match="3"):
            consume(source)
        return seen, set(running), list(closed)

    assert on_threads(workers, task) == [([0, 1, 2], set(), [True])]
