import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tritone.engine.text.formatter import Formatter, formats_numbers
from tritone.engine.text.words import Word, join_words

PLAIN = Formatter()


def spoken(text):
    """One word a second: a Latin word or a Chinese character, with the marks behind it."""
    pieces = re.findall(r" ?(?:[!-~]+|\S)[,.?，。]*", text)
    return [Word(piece, float(at), at + 1.0, 0.9) for at, piece in enumerate(pieces)]


def written(text, language=None, itn=False, final=True):
    return join_words(PLAIN.format(spoken(text), language, itn, final))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one hundred and twenty three people", "123 people"),
        ("pi is three point one four", "pi is 3.14"),
        ("the twenty first century", "the 21st century"),
        ("on march third twenty twenty four", "on March 3 2024"),
        ("the fifth of may nineteen ninety", "5 May 1990"),
        ("in nineteen eighty four", "in 1984"),
        ("eighteen forty five and eighteen forty nine a man", "1845 and 1849 a man"),
        ("the one hundred and first of twenty four hours", "the 101st of 24 hours"),
        ("at three thirty p m.", "at 3:30 p.m."),
        ("twenty five dollars and fifty cents", "$25.50"),
        ("two million dollars", "$2 million"),
        ("fifty percent of it", "50% of it"),
        ("It costs Twenty-five dollars, Doctor.", "It costs $25, Doctor."),
        ("IT ROSE BY FORTY TWO PERCENT", "IT ROSE BY 42%"),
        ('he said "sixty six" \\ twice', 'he said "66" \\ twice'),
        ("call five five five one two three four five six seven", "call 555-123-4567"),
        ("see you at two forty five p m", "see you at 2:45 p.m."),
        ("at six fifty five", "at 6:55"),
        ("nine oh five A.M. or ten pm", "9:05 a.m. or 10 p.m."),
        ("between one hundred and two hundred", "between 100 and 200"),
        ("one thousand, two hundred and forty-nine euros", "€1249"),
        ("a hundred dollars and five cents", "$100.05"),
        ("two point five billion, or a million dollars", "2.5 billion, or $1 million"),
        ("version two point oh", "version 2.0"),
        ("four five three two, zero one five one", "4532, 0151"),
        ("double seven four two", "7742"),
        ("on may first", "on May 1"),
        ("June twenty-second, two thousand and five", "June 22, 2005"),
        ("the nineteen eighties", "the 1980s"),
        ("十二点零五分", "12:05"),
        ("下午一点一刻", "下午1:15"),
        ("三千五百万零八", "35000008"),
        ("一万五", "15000"),
        ("三块五毛二", "3块5毛2"),
        ("十月一日", "10月1日"),
        ("星期三十点半", "星期三10:30"),
        ("身高一点五米", "身高1.5米"),
        ("一共一百二十三个人", "一共123个人"),
        ("圆周率是三点一四", "圆周率是3.14"),
        ("二零二四年三月五日", "2024/03/05"),
        ("一九九八年", "1998年"),
        ("下午三点半开会", "下午3:30开会"),
        ("三十五美元", "$35"),
        ("两千万元", "2000万元"),
        ("增长了百分之五十", "增长了50%"),
        ("三分之一", "1/3"),
        ("等了二十分钟", "等了20分钟"),
        ("电话幺三八零零幺三八零零零", "电话13800138000"),
        ("我们一起花了三十五美元买 twenty five apples", "我们一起花了$35买25 apples"),
    ],
)
def test_spoken_numbers_come_out_written(text, expected):
    assert written(text, itn=True) == expected
    assert written(text) == written(text, itn=True, final=False) == text


ORDINARY = """no one|no one knows|one of them|one day|one another|he is the one|wait a second
one second please|a second chance|the first time|first of all|you may first ask|often|someone
doctor smith for example|go to google dot com|twenty-odd years|a quarter to one
which one am i|open twenty four seven|one hour later|三三两两|三十而立
一起|我们一起去|一些|一下|一直|一样|一定|万一下雨|千万不要|十分感谢|一点一点地|一模一样|三心二意
flight two forty seven leaves soon|a thirty second delay|it was a fifty fifty chance
twenty to thirty thousand|half a million dollars|it costs nineteen ninety nine|one twentieth
in twenty thirty minutes|at one point two people came|look at two ten year olds
a few hundred and six
they sold at two fifty a share|one eight hundred five five five|we march first|two thirds
这一点十分重要|有一点五颜六色|这两点十分关键|快一点三个人|差一点三十分|九点五分|八九不离十
十五六岁|三四百|两到三千|一五一十|十两银子|数十万|一米八五
乱七八糟|十字路口|十万火急|十几个|二十几岁|几十万|星期三|九寨沟|第一|统一"""


@pytest.mark.parametrize("text", re.split("[|\n]", ORDINARY))
def test_ordinary_phrases_stay_as_they_are(text):
    assert written(text, itn=True) == text


@pytest.mark.parametrize("digit", ["一", " one"])
def test_a_run_of_digits_may_be_of_any_length(digit):
    assert written(digit * 400, itn=True) == "1" * 400


def test_a_written_number_spans_the_words_that_were_spoken():
    words = PLAIN.format(
        spoken("pay twenty five dollars, or two million dollars"), "en", True, True
    )
    assert [(word.text, word.start, word.end) for word in words] == [
        ("pay", 0, 1),
        (" $25,", 1, 4),
        (" or", 4, 5),
        (" $2", 5, 6),
        (" million", 6, 8),
    ]


PARTS = (
    " one| twenty| five| hundred| dollars| percent| may| first| p| m|,|.| x|一|十|百|点|分|之|年|個"
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(PARTS.split("|")), min_size=1, max_size=12))
def test_words_still_cover_the_same_time_in_order(parts):
    before = spoken("".join(parts))
    after = PLAIN.format(before, "zh-TW", True, True)
    assert (after[0].start, after[-1].end) == (before[0].start, before[-1].end)
    assert all(left.end == right.start for left, right in pairwise(after))
    assert all(word.text.strip() and word.confidence == 0.9 for word in after)


def test_numbers_are_left_alone_in_other_languages():
    assert [formats_numbers(tag) for tag in (None, "en-GB", "zh-TW", "de")] == [True] * 3 + [False]
    assert written("二十五", "ja", itn=True) == "二十五"


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("zh", "他看著頭髮說什么", "他看着头发说什么"),
        ("zh-CN", "效果顯著", "效果显著"),
        ("zh", "什么效果显著", "什么效果显著"),
        ("zh-Hans-HK", "後來", "后来"),
        ("zh-TW", "头发在里面发光", "頭髮在裡面發光"),
        ("zh-tw", "干擾了皇后", "干擾了皇后"),
        ("zh-HK", "里面", "裏面"),
        ("zh-Hant", "汉语", "漢語"),
        ("yue", "佢哋講", "佢哋講"),
        ("ja", "東京の図書館", "東京の図書館"),
        (None, "漢语", "漢语"),
    ],
)
@pytest.mark.parametrize("final", [False, True])
def test_chinese_comes_out_in_the_script_asked_for(language, text, expected, final):
    words = PLAIN.format(spoken(text), language, False, final)
    assert words == spoken(expected)


def test_numbers_are_read_in_either_script():
    assert written("兩千萬元", "zh-TW", itn=True) == "2000萬元"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我 用iPhone打 电 话", "我用 iPhone 打电话"),
        ("今天是monday the day after明天", "今天是 monday the day after 明天"),
        ("好的, OK吗?", "好的，OK 吗？"),
        ("有 25 个", "有25个"),
        ("just English, as it is.", "just English, as it is."),
        ("これはiPhoneの写真", "これはiPhoneの写真"),
    ],
)
def test_mixed_chinese_and_english_is_spaced(text, expected):
    assert written(text) == expected
