import subprocess
import sys

import pytest

from tritone.bench.scoring import ErrorRate, error_rate, normalize


def test_case_punctuation_and_the_spelling_of_numbers_are_not_errors():
    rate = error_rate(["MISTER SMITH PAID TWENTY ONE"], ["Mr. Smith paid 21."])
    assert rate == ErrorRate(0, 4, "word")


def test_errors_are_summed_over_the_corpus():
    rate = error_rate(["a b c d", "e f", "g h"], ["a x c d y", "", "g h"])
    assert (rate.errors, rate.length, rate.percent) == (4, 8, 50)


def test_words_invented_for_silence_count():
    assert error_rate(["", ""], ["Thank you.", ""]) == ErrorRate(2, 0, "word")


@pytest.mark.parametrize("language", ["zh", "zh-TW", "ZH_cn"])
def test_chinese_is_scored_by_simplified_characters(language):
    rate = error_rate(["这些税费 均无法避免"], ["這些稅費，均無法必免。"], language)
    assert rate == ErrorRate(1, 9, "character")


def test_other_languages_keep_their_accents_and_vowel_signs():
    assert normalize("Für  die Insel!", "de") == "für die insel"
    assert normalize("नमस्ते दुनिया।", "hi") == "नमस्ते दुनिया"


def test_a_missing_hypothesis_is_not_passed_over():
    with pytest.raises(ValueError, match="shorter"):
        error_rate(["a", "b"], ["a"])


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['jiwer'] = None; import tritone.bench.scoring"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "jiwer is missing: install Tritone with its bench extra" in result.stderr
