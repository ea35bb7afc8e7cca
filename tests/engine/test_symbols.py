import pytest

from tritone.engine.errors import SetupError
from tritone.engine.text.symbols import BYTE_ALPHABET, Symbols, read_symbols


def text(*symbols):
    return b"".join(Symbols(symbols).pieces(range(len(symbols)))).decode()


def test_reads_a_file_saved_on_windows_with_a_space_symbol_and_a_gap(tmp_path):
    path = tmp_path / "tokens.txt"
    path.write_bytes("\ufeff<blk> 0\r\n  1\r\n7\t2\r\n\u3000 3\r\n▁A 5\r\n\r\n".encode())
    assert read_symbols(path) == ["<blk>", " ", "7", "\u3000", "", "▁A"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a 0\nb c\n", "line 2"), (b"", "must list"), (b"a 99999999", "must"), (b"\xff 0", "UTF-8")],
)
def test_a_bad_file_is_explained(tmp_path, content, cause):
    path = tmp_path / "tokens.txt"
    path.write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        read_symbols(path)


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        (["▁HE", "LLO", "<sos/eos>", "▁", "X", "#0"], " HELLO X"),
        (["▁你", "▁好", "▁", "吗", "▁OK", "▁", "?"], " 你好吗 OK?"),
        (["好", "▁", "<0xE4>", "<0xBD>", "<0xA0>", "<0x0A>"], "好你\n"),
        (["▁안녕", "▁하세요"], " 안녕 하세요"),
        (["▁Ša", "ł"], " Šał"),
    ],
)
def test_pieces_join_into_text(symbols, expected):
    assert text(*symbols) == expected


def test_byte_level_symbols_are_bytes():
    assert BYTE_ALPHABET[0] + BYTE_ALPHABET[145] + BYTE_ALPHABET[255] == "ĀĴƦ"
    assert text("▁OK", "▁ƋţŅ", "▁ƌŋ", "ţ") == " OK 你好"
