"""A team's language definition in the running app."""

from tests.support.factories import import_files, write_clip_dataset
from tests.support.languages import write_language_file


def test_page_uses_definition_despite_an_invalid_one(workspace, launch_server, tmp_path, capfd):
    write_language_file(workspace.directory, "qaa", 'name = "Test"\ndirection = "rtl"\nkeyboard = ["ŋ", "ɛ̃"]')
    write_language_file(workspace.directory, "qab", 'name = "Typo')
    for seed, code in enumerate(("qaa", "qab")):
        import_files(workspace, write_clip_dataset(tmp_path / code, ["draft"], seed, language=code))
    app = launch_server()
    assert "qab.toml is not valid TOML" in capfd.readouterr().err

    client = app.create_client()
    languages = app.call_rpc(client, "review", "get_review_overview")["value"]["languages"]
    assert {code: language["name"] for code, language in languages.items()} == {"qaa": "Test", "qab": "qab"}
    assert languages["qaa"]["is_right_to_left"]
    assert languages["qaa"]["special_characters"].split() == ["ŋ", "ɛ̃"]
    assert app.call_rpc(client, "training", "get_training_overview")["value"]["qaa"]["name"] == "Test"
    choices = [block.choices for block in app.blocks.blocks.values() if hasattr(block, "choices")]
    assert sum(("Test (qaa)", "qaa") in block_choices for block_choices in choices) >= 4
