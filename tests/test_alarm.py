"""Alarms share one timer task, and each still rings at its own time."""

import gc
import random
from math import inf

import pytest
import trio

from brisvox._alarm import Alarm
from brisvox._timers import Timer


def start(nursery):
    alarm, rang = Alarm(), []
    nursery.start_soon(alarm.run, lambda now: rang.append(now) or inf)
    return alarm, rang


def timers():
    return sum(type(each) is Timer for each in gc.get_objects())


def system_tasks():
    return {task for nursery in trio.lowlevel.current_root_task().child_nurseries for task in nursery.child_tasks}


@pytest.mark.parametrize("seed", range(5))
async def test_each_alarm_rings_at_the_last_time_that_it_was_given(autojump_clock, seed):
    chance = random.Random(seed)
    async with trio.open_nursery() as nursery:
        alarms = [start(nursery) for _ in range(8)]
        expected = [[0] for _ in alarms]
        for second in range(1, 400):
            await trio.sleep_until(second)
            number = chance.randrange(len(alarms))
            if expected[number][-1] > second:
                expected[number].pop()
            due = chance.choice([inf, second + 0.5 + chance.randrange(20)])
            alarms[number][0].move_to(due)
            expected[number].append(due)
        await trio.sleep(30)
        nursery.cancel_scope.cancel()

    assert [rang for _, rang in alarms] == [[due for due in times if due < inf] for times in expected]


async def test_an_alarm_that_is_brought_forward_again_and_again_holds_no_more_memory(autojump_clock):
    async with trio.open_nursery() as nursery:
        alarm, rang = start(nursery)
        await trio.sleep(1)
        before = timers()
        for due in range(5000, 9, -1):
            alarm.move_to(due)
        assert timers() - before < 10
        await trio.sleep(6000)
        nursery.cancel_scope.cancel()

    assert rang == [0, 10]


async def test_the_timer_task_ends_with_the_last_alarm_and_the_next_starts_another(autojump_clock):
    before = system_tasks()
    for began in 0, 3:
        async with trio.open_nursery() as nursery:
            alarm, rang = start(nursery)
            await trio.sleep(1)
            alarm.move_to(began + 2)
            await trio.sleep(2)
            assert system_tasks() > before
            alarm.move_to(1000)
            nursery.cancel_scope.cancel()

        assert rang == [began, began + 2]
        assert system_tasks() == before
