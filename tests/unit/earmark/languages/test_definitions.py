"""Languages that a team defines in TOML files."""

import pickle

import pytest

from earmark.errors import FormatError
from earmark.languages.definitions import LanguageRegistry, write_definitions
from earmark.languages.registry import get_language
from tests.support.languages import write_language_file

VOCABULARY = " abcdefghijklmnopqrstuvwxyz"


def load_definition(directory, text, code="qaa"):
    write_language_file(directory, code, text)
    return LanguageRegistry([directory]).load_language(code)


def test_definition_sets_display_properties(tmp_path):
    language = load_definition(
        tmp_path, 'name = "Test"\ndirection = "rtl"\nword_spaces = false\nkeyboard = "ŋɛ̃"'
    )
    assert (language.name, language.is_right_to_left, language.has_word_spaces) == ("Test", True, False)
    assert language.special_characters.split() == ["ŋ", "ɛ̃"]
    assert get_language("qaa").name == "qaa"


@pytest.mark.parametrize("letters", ['"!\'|^-"', '"! \' | ^ -"', '["!", "\'", "|", "^", "-"]'])
def test_extra_letters_count_in_scores_and_labels(tmp_path, letters):
    language = load_definition(tmp_path, f"letters = {letters}")
    text = "Ta !gâi, ‘a’ |a ^o-"
    assert language.normalize_for_scoring(text) == "ta !gâi 'a' ǀa ^o-"
    assert language.normalize_for_training(text, VOCABULARY) == "ta !gâi 'a' ǀa ^o-"
    assert language.normalize_for_training(text, VOCABULARY + "!,") == "ta !gâi, 'a' ǀa ^o-"


def test_tone_digits_are_not_numerals(tmp_path):
    language = load_definition(tmp_path, 'letters = "123"')
    assert [character for character in "14½⁵三a" if language.is_numeral(character)] == ["4", "½"]


def test_definition_adds_tags(tmp_path):
    language = load_definition(
        tmp_path, 'tags = ["(kulgi)"]\nunintelligible_tags = ["xxx", "[noaniq]"]', "uz"
    )
    assert language.normalize_for_scoring("(Kulgi) Салом xxx axxx") == "salom axxx"
    assert language.find_unintelligible_tag("(kulgi) ha [noaniq]") == "[noaniq]"
    assert language.name == "Uzbek"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('name = "Test', "not valid TOML"),
        ('leters = "!"', "leters: unknown key; the keys are name, direction"),
        ('direction = "left"', "direction: Input should be 'ltr' or 'rtl'"),
        ("letters = 123", "letters: Input should be"),
        ('letters = "["', "cannot be a letter"),
    ],
)
def test_invalid_definition_affects_only_scores_of_its_language(tmp_path, text, cause):
    write_language_file(tmp_path, "qaa", text)
    write_language_file(tmp_path, "qab", 'name = "Other"')
    registry = LanguageRegistry([tmp_path])
    with pytest.raises(FormatError, match=cause):
        registry.load_language("qaa")
    assert registry.load_language_or_default("qaa") == get_language("qaa")
    assert registry.list_languages()["qab"].name == "Other"
    assert ["qaa.toml" in error for error in registry.list_errors()] == [True]


@pytest.mark.parametrize("file_name", ["Nama.toml", "naq.toml.txt", "eng.toml"])
def test_misnamed_definition_is_reported(tmp_path, file_name):
    path = write_language_file(tmp_path, "naq", 'name = "Nama"')
    path.rename(path.with_name(file_name))
    (error,) = LanguageRegistry([tmp_path]).list_errors()
    assert f"{file_name} is not used. Name it CODE.toml" in error


def test_first_directory_wins_and_edits_apply_at_once(tmp_path):
    registry = LanguageRegistry([tmp_path / "first", tmp_path / "second"])
    for directory_name, name in (("second", "A"), ("first", "B"), ("first", "C")):
        write_language_file(tmp_path / directory_name, "qaa", f'name = "{name}"')
        assert registry.load_language("qaa").name == name


def test_definition_survives_worker_processes_and_copies(tmp_path):
    language = load_definition(tmp_path / "source", 'letters = "!"')
    write_definitions(tmp_path, [pickle.loads(pickle.dumps(language)), get_language("en")])
    assert LanguageRegistry([tmp_path]).load_language("qaa") == language
    assert [path.name for path in (tmp_path / "languages").iterdir()] == ["qaa.toml"]
