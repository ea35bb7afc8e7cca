import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.driver import parse
from tritone_common.protocol.errors import TritoneError
from tritone_common.protocol.hotwords import Hotword
from tritone_common.protocol.languages import LANGUAGE_NAMES, language_tag
from tritone_common.protocol.options import Options, Resume, Scope, names


def test_options_are_read_as_triton_passes_them():
    options = parse(
        {
            "language": "zh_TW",
            "hotwords": '["\\ufeff New  York ", "", {"phrase": "Anon", "boost": 2}]',
            "partials": "false",
            "resume": '{"sample": 16000, "segment": 2, "language": null}',
        }
    )
    assert (options.language, options.spoken_language, options.partials) == ("zh-TW", "zh", False)
    assert options.hotwords == (Hotword("New York"), Hotword("Anon", 2))
    assert options.resume == Resume(16000, 2)


@pytest.mark.parametrize(
    "spelling",
    """nb:no nb-NO:no-NO fil:tl tl:tl jv:jw jw:jw iw:he in:id english:en ENGLISH:en Auto:auto
    EN-us:en-US
    eng:en deu:de ger:de cmn:zh cmn-Hans-CN:zh-Hans-CN zh-yue:yue Mandarin:zh Haitian_Creole:ht
    es-419:es-419 Farsi:fa nn:nn""".split(),  # noqa: SIM905
)
def test_a_language_may_be_named_in_any_standard_way(spelling):
    given, tag = spelling.split(":")
    assert parse({"language": given}).language == tag


def test_each_of_whispers_languages_is_known_by_its_code_and_its_name():
    for code, name in LANGUAGE_NAMES.items():
        assert language_tag(code) == language_tag(name.title()) == code


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"langauge": "en"}, "unknown option 'langauge'"),
        ({"language": "English, please"}, "language must be a language tag"),
        ({"endpoint_ms": -1}, "endpoint_ms must be a whole number from 0"),
        ({"itn": 1}, "itn must be true or false"),
        ({"hotwords": "Paris"}, "hotwords must be a list"),
        ({"hotwords": json.dumps(["a"] * 5001)}, "at most 5000 phrases"),
        ({"hotwords": '[{"phrase": "a", "boost": NaN}]'}, '"boost" above 0'),
        ({"hotwords": '["\\ud800"]'}, "hotwords must be a list"),
    ],
)
def test_a_bad_option_is_named(parameters, cause):
    with pytest.raises(TritoneError, match=f"^invalid_argument: .*{cause}"):
        parse(parameters)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["phrase", "boost", "sample", "segment"]), inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(names(Scope.TRITON)), JSON | JSON.map(json.dumps))
def test_any_value_is_refused_or_survives_the_trip_between_stages(name, value):
    try:
        options = parse({name: value})
    except TritoneError as refusal:
        assert name in str(refusal)
    else:
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(options), type=Options) == options
