import asyncio
import shutil
import sqlite3
import threading

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from tests.support.fake_node import FakeNode
from tests.support.virtual_time import in_virtual_time
from tritone_common.process import shared_counter
from tritone_common.process.shared_counter import SqliteCounter
from tritone_common.protocol.options import Options
from tritone_common.session.interface import Request
from tritone_gateway.cluster.cluster import Cluster
from tritone_gateway.cluster.node import Lease
from tritone_gateway.settings import Settings
from tritone_gateway.workers.snapshots import Snapshots


def test_members_who_race_take_exactly_the_limit(tmp_path):
    taken = []

    def take(member):
        own = SqliteCounter(tmp_path / "counter", member)
        taken.extend(own.add("slots", 1, 100) for _ in range(60))

    racers = [threading.Thread(target=take, args=[name]) for name in "abcd"]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert (len(taken), sum(taken)) == (240, 100)


def test_a_member_that_is_replaced_gives_up_its_share(tmp_path):
    one, two = (SqliteCounter(tmp_path / "counter", name) for name in "ab")
    assert one.add("slots", 2, 3) and not two.add("slots", 2, 3)
    SqliteCounter(tmp_path / "counter", "a")
    assert two.add("slots", 2, 3) and two.total("slots") == 2


def test_a_member_that_hangs_with_the_lock_makes_nobody_fail_or_leak(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_counter, "_LOCK_WAIT_MS", 1)
    one, two = (SqliteCounter(tmp_path / "counter", name) for name in "ab")
    assert one.add("slots", 2, 3)
    (hung := sqlite3.connect(tmp_path / "counter")).execute("BEGIN EXCLUSIVE")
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


def test_counts_and_metrics_outlive_a_cleaned_folder(tmp_path):
    folder, registry = tmp_path / "scratch", CollectorRegistry()
    Counter("ended", "", registry=registry).inc(2)
    one, snapshots = SqliteCounter(folder / "counter", "a"), Snapshots(folder, 0, registry)
    assert one.add("slots", 2, 3)
    shutil.rmtree(folder)
    assert b"ended_total 2.0" in generate_latest(snapshots)
    shutil.rmtree(folder)
    replacement = SqliteCounter(folder / "counter", "b")
    one.set("anything", 0)
    assert not replacement.add("slots", 2, 3) and replacement.add("slots", 1, 3)
    assert one.total("slots") == 3


@in_virtual_time
async def test_a_replacement_frees_the_slots_of_a_killed_worker(tmp_path):
    async def resolve(host, port):
        return {"node:1"}

    def worker(name):
        return Cluster(
            Settings(), resolve, lambda _: node, SqliteCounter(tmp_path / "counter", name)
        )

    node = FakeNode()
    killed, other = worker("a"), worker("b")
    async with killed.watching(), other.watching():
        await asyncio.sleep(0.1)
        leases = [Lease(each.serving[0]) for each in (killed, killed, other)]
        for lease in leases:
            await lease.send(Request(start=Options()))
        *_, kept = node.sequences
        async with worker("a").watching():
            await asyncio.sleep(0.1)
        assert list(node.sequences) == [kept]


def test_a_name_that_is_forgotten_leaves_the_file(tmp_path):
    own = SqliteCounter(tmp_path / "counter", "a")
    own.set("first", 1)
    own.forget("first")
    own.set("second", 1)
    assert SqliteCounter(tmp_path / "counter", "a").inherited == ["second"]
