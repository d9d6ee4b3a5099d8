import pytest

from earmark.errors import EarmarkError
from earmark.settings import DataDirectory
from storage.glossary_store import MAX_TERM_CHARACTERS, GlossaryStore


@pytest.fixture
def store(tmp_path):
    return GlossaryStore(DataDirectory(tmp_path / "data"))


def test_update_replaces_terms_that_differ_in_case(store):
    assert store.update_terms("en", add=["new  york", "", "Erbil"]) == ["new york", "Erbil"]
    assert store.update_terms("en", add=["New York"], remove=["erbil"]) == ["New York"]
    assert store.list_terms("en") == ["New York"]
    assert store.list_terms("uz") == []


@pytest.mark.parametrize("invalid_term", ["...", "a" * (MAX_TERM_CHARACTERS + 1)])
def test_update_with_invalid_term_changes_nothing(store, invalid_term):
    store.update_terms("en", add=["Erbil"])
    with pytest.raises(EarmarkError, match="not a name or term"):
        store.update_terms("en", add=["Tashkent", invalid_term])
    assert store.list_terms("en") == ["Erbil"]


def test_load_uses_the_language_of_a_monolingual_model(store):
    store.update_terms("en", add=["Erbil"])
    assert store.load_glossary(None, ["en"]).words == ["erbil"]
    assert store.load_glossary(None, ["en", "uz"]) is None
    assert store.load_glossary("uz", ["en"]) is None


def test_load_reflects_later_updates(store):
    store.update_terms("en", add=["Erbil"])
    assert store.load_glossary("en").words == ["erbil"]
    store.update_terms("en", add=["Tashkent"])
    assert store.load_glossary("en").words == ["erbil", "tashkent"]
