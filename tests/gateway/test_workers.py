import sqlite3
import threading

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from tritone_common import tally
from tritone_common.tally import SharedTally
from tritone_gateway.workers.snapshots import Snapshots


def test_members_who_race_take_exactly_the_limit(tmp_path):
    taken = []

    def take(member):
        own = SharedTally(tmp_path / "tally", member)
        taken.extend(own.add("slots", 1, 100) for _ in range(60))

    racers = [threading.Thread(target=take, args=[name]) for name in "abcd"]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert (len(taken), sum(taken)) == (240, 100)


def test_a_member_that_is_replaced_gives_up_its_share(tmp_path):
    one, two = (SharedTally(tmp_path / "tally", name) for name in "ab")
    assert one.add("slots", 2, 3) and not two.add("slots", 2, 3)
    SharedTally(tmp_path / "tally", "a")
    assert two.add("slots", 2, 3) and two.total("slots") == 2


def test_a_member_that_hangs_with_the_lock_makes_nobody_fail_or_leak(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "_LOCK_WAIT_MS", 1)
    one, two = (SharedTally(tmp_path / "tally", name) for name in "ab")
    assert one.add("slots", 2, 3)
    (hung := sqlite3.connect(tmp_path / "tally")).execute("BEGIN EXCLUSIVE")
    assert not two.add("slots", 1, 3) and one.add("slots", -2)
    hung.close()
    one.set("anything else", 0)
    assert two.add("slots", 3, 3)


def test_workers_metrics_add_up_and_counts_outlive_a_worker(tmp_path):
    def worker(number, streams):
        registry = CollectorRegistry()
        Counter("ended", "", ["outcome"], registry=registry).labels("done").inc(streams)
        Histogram("wait", "", buckets=[1], registry=registry).observe(0.5)
        Gauge("tritone_open_streams", "", registry=registry).set(streams)
        Gauge("tritone_node_slots", "", registry=registry).set(64)
        return set(generate_latest(Snapshots(tmp_path, number, registry)).decode().splitlines())

    worker(0, 1)
    page = worker(1, 2)
    assert {'ended_total{outcome="done"} 3.0', 'wait_bucket{le="1.0"} 2.0'} <= page
    assert {"tritone_open_streams 3.0", "tritone_node_slots 64.0"} <= page
    assert {'ended_total{outcome="done"} 7.0', "tritone_open_streams 5.0"} <= worker(1, 4)
