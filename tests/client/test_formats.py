import asyncio
import functools
import itertools
import random

import numpy as np
import pytest

from tests.client.decoding import decode
from tests.client.recordings import FORMATS, LOSSLESS, RATE, warble
from tritone_common.audio.files import read_audio

TONE = warble()


@functools.cache
def recording(name):
    return FORMATS[name](TONE)


def likeness(samples, most_delay):
    """The best correlation with the tone. Formats without a header cannot hide codec delay."""
    middle = TONE[RATE // 2 : -RATE // 2]
    window = samples[RATE // 2 - most_delay : RATE // 2 + len(middle) + most_delay]
    delay = np.correlate(window, middle).argmax()
    return np.corrcoef(window[delay : delay + len(middle)], middle)[0, 1]


@pytest.mark.parametrize("name", FORMATS)
async def test_every_format_gives_the_audio_that_went_in(name):
    (samples,) = await decode([recording(name)], whole_file=True)
    if name in LOSSLESS:
        assert abs(len(samples) - len(TONE)) <= 1
        np.testing.assert_allclose(samples[100:31_900], TONE[100:31_900], atol=1e-3)
    else:
        assert abs(len(samples) - len(TONE)) < 0.2 * RATE
        assert likeness(samples, most_delay=RATE // 8) > 0.95


@pytest.mark.parametrize("name", FORMATS)
async def test_any_split_and_a_file_on_disk_give_the_same_samples(name, tmp_path):
    data, sizes = recording(name), random.Random(name)
    cuts = itertools.accumulate([0] + [1] * 60 + [sizes.randint(1, 4000) for _ in data[::1000]])
    frames = [data[start:stop] for start, stop in itertools.pairwise([*cuts, None])]
    (whole,) = await decode([data])
    np.testing.assert_array_equal((await decode(frames))[0], whole)

    (tmp_path / "file").write_bytes(data)
    from_disk = await asyncio.to_thread(read_audio, tmp_path / "file")
    # Only a reader that can seek knows where an MP3 file's padding begins.
    np.testing.assert_allclose(from_disk, whole[: len(TONE)] if name == "mp3" else whole, atol=1e-3)
