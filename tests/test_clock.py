"""The time limit that the searches share."""

import pytest

from hmsched.clock import Clock, OutOfTime


def test_asking_the_clock_changes_nothing():
    shown = []
    clock = Clock(0, lambda *status: shown.append(status))
    assert clock.expired() and clock.share(0.5).expired() and clock.remaining == 0
    assert not clock.timed_out and not shown


def test_a_stage_that_gives_up_marks_the_whole():
    clock = Clock(100)
    with pytest.raises(OutOfTime):
        clock.share(0.5).share(0).check()
    assert clock.timed_out and not clock.expired()


def test_a_check_in_time_shows_progress_and_marks_nothing():
    shown = []
    clock = Clock(100, lambda *status: shown.append(status))
    clock.report("arena", 9, 5)
    clock.report("arena", 12, 5)
    clock.check()
    assert set(shown) == {("arena", 9, 5)}
    assert not clock.timed_out
