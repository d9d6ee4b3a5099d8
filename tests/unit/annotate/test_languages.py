"""A team's language definition in search, review, exports and backups."""

import pytest

from annotate.corpus.export import export_dataset
from annotate.corpus.recordings import list_languages
from annotate.corpus.search import search_segments
from annotate.review.find_replace import Replacement, apply_replacement
from earmark.datasets.loading import load_dataset_splits
from earmark.errors import FormatError
from earmark.languages.definitions import LanguageRegistry
from earmark.settings import DataDirectory
from storage.backup import create_backup, restore_backup
from tests.support.factories import import_files, list_segments, submit_review, write_clip_dataset
from tests.support.languages import write_language_file

DEFINITION = 'name = "Nama"\nletters = "!"\n'


def import_texts(workspace, directory, texts):
    import_files(workspace, write_clip_dataset(directory / "set", texts, language="naq", split="train"))


def search_texts(workspace, query):
    return sorted(hit.text for hit in search_segments(workspace, query).hits)


def test_definition_applies_to_segments_stored_before_it(workspace, tmp_path):
    import_texts(workspace, tmp_path, ["!gâi", "gâi"])
    assert search_texts(workspace, "!gâi") == ["!gâi", "gâi"]
    write_language_file(workspace.directory, "naq", DEFINITION)
    assert search_texts(workspace, "!gâi") == search_texts(workspace, "!") == ["!gâi"]
    assert list_languages(workspace)["naq"] == "Nama"
    apply_replacement(workspace, "first", Replacement("naq", "gâi", "x"))
    assert [segment.text for segment in list_segments(workspace)] == ["!gâi", "x"]
    assert workspace.glossary_store.update_terms("naq", add=["!Ao", "Ao"]) == ["!Ao", "Ao"]


def test_search_distinguishes_tones_only_if_the_query_has_them(workspace, tmp_path):
    import_texts(workspace, tmp_path, ["tʰi˧ 1,5", "tʰi˩ 15", "[noise] a"])
    assert search_texts(workspace, "tʰi˧") == search_texts(workspace, "1,5") == ["tʰi˧ 1,5"]
    assert search_texts(workspace, "thi") == ["tʰi˧ 1,5", "tʰi˩ 15"]
    assert search_texts(workspace, "[noise]") == ["[noise] a"]


def test_export_and_backup_carry_the_definition(workspace, tmp_path):
    write_language_file(workspace.directory, "naq", DEFINITION)
    import_texts(workspace, tmp_path, ["a"])
    submit_review(workspace, list_segments(workspace)[0].id, "!gâi")
    export_dataset(workspace, tmp_path / "export")
    (entry,) = load_dataset_splits(tmp_path / "export").train
    assert entry.language_rules.normalize_for_scoring(entry.text) == "!gâi"

    create_backup(workspace.database, tmp_path / "backup")
    restore_backup(tmp_path / "backup", DataDirectory(tmp_path / "restored"), replace=False)
    assert LanguageRegistry([tmp_path / "restored"]).load_language("naq").name == "Nama"


def test_invalid_definition_blocks_only_training(workspace, tmp_path):
    write_language_file(workspace.directory, "naq", 'letters = "!')
    import_texts(workspace, tmp_path, ["a"])
    submit_review(workspace, list_segments(workspace)[0].id, "!gâi")
    assert search_texts(workspace, "gâi") == ["!gâi"]
    assert list_languages(workspace)["naq"] == "naq"
    export_dataset(workspace, tmp_path / "export")
    with pytest.raises(FormatError, match=r"naq\.toml is not valid TOML"):
        load_dataset_splits(tmp_path / "export")
