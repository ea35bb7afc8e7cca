"""A job's runs are cut off at seeded places, and the last must say what a single run says."""

import asyncio
import contextlib
import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support.audio import RATE
from tests.support.fake_node import FLOATS, FakeNode, service_of, spoken, start
from tests.support.jobs import CARD, in_letters, seconds_heard, stored_bytes
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.events import Final
from tritone_gateway.jobs.journal import Journal

SECONDS = 160


def call(seed, channels):
    """The card is read back long after it was given, so only the whole call can mask that."""
    chance = random.Random(seed)
    words = [word for _ in range(SECONDS // 2) for word in (chance.randint(1, 80), 0, 0, 0)]
    words[40:42], words[-24:-22] = [90, 91], [92, 93]
    rows = np.zeros((channels, len(words)))
    for index, word in enumerate(words):
        rows[index // 4 % channels, index] = word
    return np.stack([spoken(*row) for row in rows], axis=1)


async def run(node, folder, samples, until=None, ends_early=False, **options):
    """Returns its finals. It is cut off once it has been given `until` seconds."""
    journal, channels = Journal(folder), samples.shape[1]
    audio = replace(FLOATS, channels=channels, split_channels=channels > 1)
    asked = replace(
        start(audio, recording=True, partials=False, **options), on_masked=journal.see_masked
    )
    finals = []

    async def chunks():
        for first in range(0, len(samples[: until and until * RATE]), RATE):
            yield samples[first : first + RATE].tobytes()
        if ends_early:
            raise TritoneError("shutting_down", "bye")
        if until:
            while journal.seconds < until - 8:
                await asyncio.sleep(0.002)
            limit.reschedule(0)
            await asyncio.Event().wait()

    def events(event, samples, parameters):
        """Like a real one, a first pass writes no text that nobody would see."""
        is_unseen = node.info.final_model and not parameters.get("one_segment")
        return in_letters(event | {"text": ""} if is_unseen else event, samples, parameters)

    node.events, node.reading_seconds = events, lambda samples: 0
    async with service_of(node) as service:
        reports = service.transcribe(asked, "job", chunks(), None, journal.around)
        with contextlib.suppress(*([TimeoutError, TritoneError] if until else [])):
            async with contextlib.aclosing(reports), asyncio.timeout(None) as limit:
                async for event in reports:
                    finals += [event] * isinstance(event, Final)
    journal.flush()
    return sorted(finals, key=lambda each: (each.channel, each.segment))


@pytest.mark.parametrize(
    ("channels", "final_model", "redact"),
    [(1, None, ()), (1, None, ("pci",)), (2, None, ("pci",)), (1, "second", ("pci",))],
)
async def test_a_run_goes_on_near_where_the_last_stopped(tmp_path, channels, final_model, redact):
    samples, chance = call(channels, channels), random.Random(channels + len(redact))
    (plain := tmp_path / "plain").mkdir()
    (broken := tmp_path / "broken").mkdir()
    expected = await run(whole := FakeNode(final_model), plain, samples, redact=redact)
    for until in (chance.randint(30, 90), SECONDS - chance.randint(15, 20)):
        await run(FakeNode(final_model), broken, samples, until, redact=redact)

    assert await run(last := FakeNode(final_model), broken, samples, redact=redact) == expected
    assert seconds_heard(last) < 0.4 * seconds_heard(whole)
    said = " ".join(each.text for each in expected)
    assert said.count("[PCI]") == 2 * len(redact)
    assert (CARD.encode() in stored_bytes(tmp_path)) == (not redact)


async def test_a_node_that_masks_for_everyone_keeps_secrets_out_too(tmp_path):
    (node := FakeNode()).settings = {"redact": ["pci"]}
    await run(node, tmp_path, call(0, 1), until=60)
    assert b"final" in (stored := stored_bytes(tmp_path)) and CARD.encode() not in stored


async def test_a_word_that_was_cut_off_is_not_repeated(tmp_path):
    samples = spoken(1, 0, *[2] * 20, 3, 0)[:, None]
    cut = await run(FakeNode(), tmp_path, samples, until=6, ends_early=True)
    assert [each.text for each in cut] == ["wb", "wc"]
    assert [each.text for each in await run(FakeNode(), tmp_path, samples)] == ["wb", "wc wd"]


async def test_damaged_lines_cost_only_time(tmp_path):
    samples = call(3, 1)
    expected = await run(FakeNode(), tmp_path, samples)
    [file] = tmp_path.iterdir()
    lines = file.read_bytes().splitlines(keepends=True)
    lines[3], lines[9], lines[-1] = bytes(40), b"\xff" + lines[9], lines[-1][:30]
    file.write_bytes(b"".join(lines))
    assert await run(FakeNode(), tmp_path, samples) == expected


async def test_another_model_starts_afresh(tmp_path):
    samples = call(4, 1)[: 40 * RATE]
    await run(FakeNode(), tmp_path, samples)
    finals = await run(FakeNode("second"), tmp_path, samples)
    assert finals[0].text.istitle() and len(list(tmp_path.iterdir())) == 1
