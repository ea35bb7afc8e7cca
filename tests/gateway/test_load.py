from tritone_common.session.realtime import RealtimeBudget
from tritone_gateway.cluster.load import Lag, Occupancy


def send(pace, now, seconds, speed):
    for _ in range(int(seconds * 2)):
        now += 0.5 / speed
        pace.spend(0.5, now)
    return now


def test_a_live_stream_with_a_fast_clock_stays_live_for_hours():
    pace = RealtimeBudget(0)
    send(pace, 0, 3 * 3600, speed=1.02)
    assert not pace.ahead


def test_a_live_stream_that_was_held_up_may_catch_up():
    pace = RealtimeBudget(0)
    send(pace, 20, 20, speed=100)
    assert not pace.ahead


def test_a_long_pause_does_not_let_a_file_pass_for_live():
    pace = RealtimeBudget(0)
    send(pace, 3600, 40, speed=100)
    assert pace.ahead


def test_a_stream_that_began_with_a_burst_becomes_live():
    pace = RealtimeBudget(0)
    now = send(pace, 0, 600, speed=100)
    assert pace.ahead
    send(pace, now, 15, speed=1)
    assert not pace.ahead


def test_lag_takes_many_long_waits_and_fades():
    lag = Lag()
    for now, wait in enumerate([0.1, 9, 0.1]):
        lag.add(wait, now)
    assert lag.seconds(2) == 0.1
    lag.add(9, 3)
    lag.add(9, 4)
    assert lag.seconds(4) == 9
    assert lag.seconds(10) == 0


def test_other_gateways_streams_count_and_our_ended_ones_do_not():
    occupancy = Occupancy()
    occupancy.opened = 3
    closed_when_asked = occupancy.closed
    occupancy.closed += 1  # after the node had counted it
    occupancy.report(3 + 5, closed_when_asked)
    assert occupancy.streams == 2 + 5
