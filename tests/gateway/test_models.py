"""Choosing among several models, and keeping to the one chosen, on fake nodes."""

import asyncio
from dataclasses import replace

import pytest
from msgspec import structs
from prometheus_client import REGISTRY

from tests.gateway.test_routing import SPEECH, TEXTS, strike
from tests.support.fake_node import (
    FakeNode,
    at_its_pace,
    at_once,
    events_of,
    service_of,
    spoken,
    start,
    texts,
)
from tests.support.virtual_time import in_virtual_time
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.models import ModelInfo
from tritone_gateway import logs

ENGLISH = ModelInfo(name="english", source="a/english", languages=("en",))
MANY = ModelInfo(name="many", source="a/many", languages=("en", "zh"))
OTHER = ModelInfo(name="many", source="b/many", languages=("en", "zh"))


async def model_for(service, opening):
    return (await events_of(service, opening, at_once(spoken(1))))[0].settings["model"]


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({}, "english"),
        ({"language": "en"}, "english"),
        ({"language": "zh-TW"}, "many"),
        ({"model": "many", "language": "en"}, "many"),
    ],
)
@in_virtual_time
async def test_a_stream_gets_the_model_that_it_names_or_that_has_its_language(options, model):
    async with service_of(FakeNode(models=[ENGLISH, MANY])) as service:
        assert await model_for(service, start(**options)) == model


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "nova-3"}, "not among those served: english, many"),
        ({"language": "de"}, "'de' is not among english's"),
        ({"model": "english", "language": "zh"}, "'zh' is not among english's"),
    ],
)
@in_virtual_time
async def test_what_no_node_has_is_refused(options, cause):
    async with service_of(FakeNode(models=[ENGLISH]), FakeNode(models=[MANY])) as service:
        with pytest.raises(TritoneError, match=f"invalid_argument.*{cause}"):
            await model_for(service, start(**options))


@in_virtual_time
async def test_another_servers_model_means_the_default_but_one_that_is_down_does_not():
    nodes = [FakeNode(models=[ENGLISH]), FakeNode(models=[ENGLISH, MANY])]
    async with service_of(*nodes) as service:
        for name, model in [("nova-3", "english"), (["many"], "english"), ("many", "many")]:
            assert await model_for(service, replace(start(), model_if_served=name)) == model
        nodes[1].state = "dead"
        await asyncio.sleep(2)
        with pytest.raises(TritoneError, match="unavailable: no node with that model"):
            await model_for(service, replace(start(), model_if_served="many"))


@pytest.mark.parametrize("state", ["dead", "draining"])
@in_virtual_time
async def test_a_stream_moves_only_to_a_node_with_the_same_model(state):
    first = FakeNode(models=[MANY])
    unfit, fit = FakeNode(models=[OTHER]), FakeNode(models=[ENGLISH, MANY])
    async with service_of(first, unfit, fit) as service:
        unfit.state = fit.state = "dead"
        await asyncio.sleep(2)
        during = {2: strike([first, unfit, fit], state)}
        assert texts(await events_of(service, start(), at_its_pace(SPEECH, during))) == TEXTS
    assert not unfit.parameters("streaming_asr")
    assert fit.parameters("streaming_asr")
    assert {each.get("model") for _, _, each in fit.requests} == {None, "many"}


@in_virtual_time
async def test_a_node_that_comes_back_with_another_model_does_not_get_the_stream():
    node = FakeNode(models=[MANY])

    def restart():
        node.sequences.clear()
        node.info = FakeNode(models=[OTHER]).info

    async with service_of(node, failover_timeout=5) as service:
        with pytest.raises(TritoneError, match="no other took its place"):
            await events_of(service, start(), at_its_pace(SPEECH, {2: restart}))


@pytest.mark.parametrize(
    ("second", "count"),
    [
        ([ENGLISH], 1),
        ([structs.replace(ENGLISH, name="renamed"), MANY], 1),
        ([MANY, ENGLISH], 2),
        ([structs.replace(ENGLISH, final_model=MANY)], 2),
    ],
)
@in_virtual_time
async def test_nodes_whose_default_models_differ_draw_one_warning(second, count, monkeypatch):
    warned = []
    monkeypatch.setattr(logs, "warning", lambda event, **fields: warned.append((event, fields)))
    async with service_of(FakeNode(models=[ENGLISH]), other := FakeNode(models=second)):
        await asyncio.sleep(20)
        assert REGISTRY.get_sample_value("tritone_default_models") == count
        assert [event for event, _ in warned] == ["the nodes' default models differ"] * (count - 1)
        assert all(fields["nodes"]["a/english"] == ["node0:1"] for _, fields in warned)
        other.state = "dead"
        await asyncio.sleep(20)
        assert REGISTRY.get_sample_value("tritone_default_models") == 1


@in_virtual_time
async def test_latency_is_counted_for_the_model_that_gave_the_event():
    def counted(model, event):
        labels = {"model": model, "event": event}
        return REGISTRY.get_sample_value("tritone_model_latency_seconds_count", labels) or 0

    exact = ModelInfo(name="exact", source="a/exact")
    quick = ModelInfo(name="quick", source="a/quick", final_model=exact)
    async with service_of(FakeNode(models=[quick], final_model="exact")) as service:
        events = await events_of(service, start(), at_its_pace(spoken(1, 2, 0, 0, 3, 0, 0)))
    assert counted("exact", "final") == len(texts(events)) == 2
    assert counted("quick", "partial") > 0
    assert counted("quick", "final") == counted("exact", "partial") == 0
