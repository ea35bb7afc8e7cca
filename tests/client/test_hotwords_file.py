import pytest

from tritone.cli.hotwords import read_hotwords


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_phrases_and_boosts(encoding, newline):
    lines = ["# names", " Zoë  Ng ", "", "阿里巴巴 :2.5", "C#\t1,5", "Apollo 11", "John 3:16"]
    assert read_hotwords(newline.join(lines).encode(encoding)) == {
        "Zoë Ng": 1,
        "阿里巴巴": 2.5,
        "C#": 1.5,
        "Apollo 11": 1,
        "John 3:16": 1,
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"Ada\nZo\xeb", "line 2 is not UTF-8"), (b"Ada\n\nBob :20", "line 3: a boost must be")],
)
def test_a_mistake_names_its_line(data, cause):
    with pytest.raises(ValueError, match=cause):
        read_hotwords(data)
