import json

from annotate.accounts import authenticate_account
from annotate.corpus.search import search_segments
from annotate.review.find_replace import undo_replacement
from annotate.review.queue import open_segment
from annotate.review.views import list_revisions
from tests.compatibility.released_data import ADAPTED_MODEL, EXPORT_HASH, query_database, read_json


def test_status_counts_released_segments(run_cli):
    languages = json.loads(run_cli("status", "--json").stdout)["languages"]
    assert languages["en"] == {
        "waiting": 0,
        "to_review": 3,
        "reviewed": 7,
        "flagged": 0,
        "seconds": {"train": 3.0, "dev": 0.75, "test": 1.5},
    }
    assert [languages["uz"][key] for key in ("to_review", "reviewed", "flagged")] == [5, 1, 0]
    assert [languages["km"][key] for key in ("to_review", "reviewed", "flagged")] == [2, 1, 1]


def test_export_reproduces_released_content_hash(run_cli, tmp_path):
    assert run_cli("export", tmp_path / "export", "--language", "en").exit_code == 0
    assert read_json(tmp_path / "export/export.json")["hash"] == EXPORT_HASH


def test_revisions_keep_reviewer_action_and_text(workspace):
    revisions = [(item.action, item.reviewer, item.text) for item in list_revisions(workspace, 3)]
    assert revisions == [("replace", "admin", "the big fox"), ("import", "imported", "the old fox")]


def test_flag_keeps_note(workspace):
    (revision,) = list_revisions(workspace, 15)
    assert (revision.action, revision.status, revision.note) == ("unsure", "unsure", "Too quiet")


def test_drafts_keep_word_timestamps(workspace):
    draft = open_segment(workspace, 20, "client").segment.drafts[0]
    assert (draft.model, draft.text) == (ADAPTED_MODEL, "a aw fox fox on fox")
    word = draft.words[1]
    assert (word.text, word.start, word.end, word.confidence) == ("aw", 3225, 4193, 0.0581)


def test_search_uses_released_index(workspace):
    assert {hit.text for hit in search_segments(workspace, "big").hits} == {"the big fox", "the big hen"}
    assert [hit.segment_id for hit in search_segments(workspace, "ផ្សារ").hits] == [14]


def test_released_replacement_can_be_undone(workspace, data_directory):
    ((batch_id,),) = query_database(
        data_directory, "SELECT DISTINCT batch FROM revisions WHERE batch NOT NULL"
    )
    assert undo_replacement(workspace, "admin", batch_id).restored_count == 2
    texts = query_database(data_directory, "SELECT text FROM segments WHERE id IN (3, 7) ORDER BY id")
    assert texts == [("the old fox",), ("the old hen",)]


def test_accounts_keep_roles_and_passwords(run_cli, workspace):
    assert run_cli("users", "list").stdout == "admin\tadmin\nreviewer\treviewer\n"
    assert authenticate_account(workspace, "reviewer", "reviewer password").name == "reviewer"
    assert authenticate_account(workspace, "reviewer", "admin password") is None


def test_glossary_keeps_terms(run_cli):
    assert sorted(run_cli("glossary", "uz").stdout.splitlines()) == ["Oʻzbekiston", "Toshkent"]


def test_promotion_rolls_back_to_previous_model(run_cli, data_directory):
    exit_code, stdout, _ = run_cli("rollback", "en")
    assert exit_code == 0
    assert ADAPTED_MODEL in stdout
    assert query_database(data_directory, "SELECT text FROM segments WHERE id = 20") == [
        ("hvkohixhrkgahuvjhvhkxkvohjjvohztvkxhxgjovjgjwxjxkjh",)
    ]
