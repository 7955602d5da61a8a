from exfilwatch.sensor.kernels.lru_index import (
    NEVER,
    TICKS,
    TOP_LEVEL,
    WAYS,
    claim,
    find,
    level_of,
    table,
    touch,
)

NOW, HOUR = 10**10, 3600 * TICKS


def key(number):
    return number << 32


def test_a_key_is_found_in_its_slot_with_its_age():
    index = table(WAYS)
    assert find(index, key(1), NOW) == (-1, NEVER)
    slot, age = claim(index, key(1), NOW)
    assert age == NEVER and find(index, key(1), NOW + 5) == claim(index, key(1), NOW + 5) == (slot, 5)


def test_a_full_bucket_gives_up_the_key_idle_longest():
    index = table(WAYS)
    slots = [claim(index, key(number), NOW + number)[0] for number in range(1, WAYS + 1)]
    touch(index, slots[0], NOW + 20, 0)
    assert sorted(slots) == list(range(WAYS))
    assert claim(index, key(99), NOW + 21) == (slots[1], NEVER)
    assert find(index, key(2), NOW + 21)[0] == -1


def test_a_level_outlasts_a_flood_for_half_a_day():
    index = table(WAYS)
    touch(index, claim(index, key(1), NOW)[0], NOW, 1)
    for hours, is_kept in ((11, True), (13, False)):
        for number in range(500):
            claim(index, key(hours * 1000 + number), NOW + hours * HOUR)
        assert (find(index, key(1), NOW)[0] >= 0) == is_kept


def test_a_level_never_falls_and_has_a_top():
    index = table(WAYS)
    slot = claim(index, key(1), NOW)[0]
    touch(index, slot, NOW, 100)
    touch(index, slot, NOW, 0)
    assert level_of(index, slot) == TOP_LEVEL and find(index, key(1), NOW) == (slot, 0)
