import asyncio

import pytest

from tests.support.fake_node import FakeNode, service_of, start
from tests.support.virtual_time import in_virtual_time
from tritone_common.audio import AudioFormat
from tritone_common.protocol.errors import TritoneError
from tritone_gateway.admission.keys import Key, Keys, read_keys
from tritone_gateway.settings import Settings, StartError


@pytest.fixture
def file(tmp_path):
    return tmp_path / "keys"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_as_editors_save_it(file, encoding, newline):
    lines = ["# tenants", " sales\ta#1  20 ", "", "zoë b=2 # until May", "sales c3"]
    file.write_bytes(newline.join(lines).encode(encoding))
    assert read_keys(file) == [Key("sales", "a#1", 20), Key("zoë", "b=2"), Key("sales", "c3")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hidden", "line 1 must be NAME KEY"),
        ("a,hidden,3", "line 1 must be NAME KEY"),
        ("a hidden -1", "line 1 must be NAME KEY"),
        ("a hidden\n\nb hidden", "line 3 repeats the key of a"),
        ("a hidden 1\na hidden2 2", "line 2 gives a a second, different limit"),
        ('a "hidden"', "line 1: a key must not begin with"),
    ],
)
def test_a_mistake_names_its_line_and_not_the_key(file, text, cause):
    file.write_text(text)
    with pytest.raises(StartError, match=cause) as raised:
        read_keys(file)
    assert "hidden" not in str(raised.value)


def test_a_reload_that_fails_keeps_the_keys_and_an_empty_file_admits_nobody(file):
    file.write_text("a one")
    keys = Keys(Settings(api_keys_file=file))
    file.write_text("b two\nmistake")
    keys.reload()
    assert [keys.name_of([each]) for each in ("one", "two")] == ["a", None]
    file.write_text("")
    keys.reload()
    assert keys.name_of(["one", ""]) is None


@in_virtual_time
async def test_each_channel_counts_against_the_limit_until_its_stream_ends(file):
    file.write_text("a one 2\nb two")
    stereo = start(AudioFormat(channels=2, split_channels=True))
    async with service_of(FakeNode(), api_keys_file=file) as service:
        async with service.open(start(), "test", "a"):
            with pytest.raises(TritoneError, match="a is at its limit of 2"):
                async with service.open(stereo, "test", "a"):
                    pytest.fail("it was admitted")
            async with service.open(start(), "test", "a"), service.open(stereo, "test", "b"):
                pass
        await asyncio.sleep(1)
        async with service.open(stereo, "test", "a") as (_, ready):
            assert ready.id
