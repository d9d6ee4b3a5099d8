import pytest

from annotate.corpus import search
from annotate.corpus.search import search_segments
from tests.support.factories import import_files, write_clip_dataset


@pytest.mark.parametrize(
    ("language", "stored_text", "query"),
    [("uz", "O‘zbek tili", "ўзбек"), ("km", "ទៅ\u200bផ្សារ", "ទៅ ផ្សារ"), ("ckb", "زمانی کوردی", "كوردي")],
)
def test_search_ignores_keyboard_and_alphabet(workspace, tmp_path, language, stored_text, query):
    import_files(workspace, write_clip_dataset(tmp_path / "set", [stored_text, "other"], language=language))
    assert [hit.text for hit in search_segments(workspace, query).hits] == [stored_text]
    assert search_segments(workspace, "*").hits == []
    assert search_segments(workspace, "%' OR 1=1 --").hits == []


def test_search_returns_newest_hits_and_reports_truncation(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MAX_SEARCH_HITS", 2)
    import_files(
        workspace, write_clip_dataset(tmp_path / "set", ["one two", "one two", "one"], language="en")
    )
    results = search_segments(workspace, "one")
    assert ([hit.segment_id for hit in results.hits], results.is_truncated) == ([3, 2], True)
    results = search_segments(workspace, "two")
    assert ([hit.segment_id for hit in results.hits], results.is_truncated) == ([2, 1], False)
