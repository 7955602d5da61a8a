import threading
from itertools import count

import pytest

from exfilwatch.sensor.ahead import ahead
from exfilwatch.sensor.errors import InputError


def test_items_come_in_order_even_empty_ones():
    assert list(ahead([0, None, [], "a"])) == [0, None, [], "a"]


def test_an_error_comes_after_the_items_before_it():
    def damaged():
        yield from range(10)
        raise InputError("cut off")

    taken = []
    with pytest.raises(InputError, match="cut off"):
        taken.extend(ahead(damaged()))
    assert taken == list(range(10))


def test_it_works_only_a_little_ahead_and_stops_with_its_consumer():
    before = set(threading.enumerate())
    numbers = count()
    stream = ahead(numbers)
    assert next(stream) == 0
    [thread] = set(threading.enumerate()) - before
    stream.close()
    thread.join()
    assert next(numbers) <= 4


def test_stopping_does_not_wait_for_the_next_item():
    comes = threading.Event()

    def slow():
        yield 0
        yield comes.wait()

    stream = ahead(slow())
    assert next(stream) == 0
    stream.close()
    comes.set()
