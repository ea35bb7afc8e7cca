import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone.cli.hotwords import read_hotwords
from tritone_common.process.lines import decode_text

WESTERN = """Zoë,José,François,Müller,Björn Weiß,Muñoz,García Márquez,Hélène,Éloïse,Jürgen Groß,Peña
Ibáñez,Crédit Agricole,Société Générale,Köln,Düsseldorf,Cœur,L’Oréal,Málaga,Ávila,Straße,Größe
André,Noël,Besançon,Nîmes,Citroën,Schröder,Núñez,café,Ángel,Überlingen,Île-de-France"""
CHINESE = """阿里巴巴,张伟,王芳,李娜,北京,深圳,腾讯,支付宝,招商银行,语音识别,华为,微信,陶喆,朱镕基
刘德华,哔哩哔哩,信用卡,小米,联通,杭州,拼多多,iPhone 手机,欧阳修,臺灣,谢霆锋,京东,美团"""


def short_lists(names):
    names, draw = names.replace("\n", ",").split(","), random.Random(0).sample
    return [[name] for name in names] + [draw(names, n) for n in (2, 3, 5, 10) for _ in range(15)]


def share_read(names, encoding):
    """The others are refused. None gives other characters."""
    lists, read = short_lists(names), 0
    for listed in lists:
        try:
            found = read_hotwords("".join(f"{name}\r\n" for name in listed).encode(encoding))
        except ValueError as error:
            assert "save the file as UTF-8" in str(error)
        else:
            assert list(found) == listed
            read += 1
    return read / len(lists)


@pytest.mark.parametrize("names", [WESTERN, CHINESE], ids=["western", "chinese"])
@pytest.mark.parametrize(
    ("encoding", "share"),
    [("utf-8", 1), ("utf-8-sig", 1), ("utf-16", 1), ("utf-16-le", 0), ("utf-16-be", 0)],
)
def test_short_lists_in_unicode(names, encoding, share):
    assert share_read(names, encoding) == share


@pytest.mark.parametrize(
    ("names", "encoding"), [(WESTERN, "cp1252"), (CHINESE, "gbk")], ids=["western", "chinese"]
)
def test_short_lists_in_a_code_page(names, encoding):
    assert share_read(names, encoding) > 0.85


def test_a_list_with_two_readings_is_refused():
    assert "Peña".encode("cp1252") == "Pe馻".encode("gbk")
    with pytest.raises(ValueError, match="could be Windows-1252 or GBK"):
        read_hotwords("Peña".encode("cp1252"))


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text):
    assert decode_text(text.encode()) == text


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
    [
        ("Ada\nZo\ufffd".encode(), "line 2 has a character that was lost"),
        (b"Ada\n\nBob :20", "line 3: a boost must be"),
    ],
)
def test_a_mistake_names_its_line(data, cause):
    with pytest.raises(ValueError, match=cause):
        read_hotwords(data)
