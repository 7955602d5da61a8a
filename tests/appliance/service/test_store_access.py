from contextlib import closing

from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.service.store_access import StoreAccess
from exfilwatch.appliance.store.database import Database, StoreError
from support.service import ManualClock


def test_a_failing_use_rests_longer_than_it_took_and_is_a_problem_until_it_works(tmp_path):
    clock = ManualClock()
    health = Health(600, clock)
    tries = []

    def slow_write():
        tries.append(clock.now)
        if len(tries) < 3:
            clock.now += 5
            raise StoreError("locked")

    with closing(Database.create(tmp_path)) as database:
        access = StoreAccess(database, health, [], clock)
        while len(tries) < 3:
            access.attempt(slow_write)
            assert health.store_fails == (len(tries) < 3)
            clock.now += 1
    assert [at - tries[0] for at in tries] == [0, 5 + 2, 5 + 2 + 5 + 2 + 50]
    assert health.problems == []
