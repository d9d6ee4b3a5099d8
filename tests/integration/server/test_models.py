"""What the Models page reveals to each role."""

import json

from annotate.training.model_registry import store_default_model
from earmark.checkpoints.metadata import METADATA_FILE_NAME
from earmark.utils.hub_token import save_token

TOKEN = "hf_secret"


def test_visitor_sees_neither_token_nor_finetuned_models(space_hub, launch_server):
    app = launch_server()
    workspace = app.context.workspace
    save_token(workspace.paths, TOKEN)
    model_directory = workspace.models_directory / "private-model"
    model_directory.mkdir(parents=True)
    (model_directory / METADATA_FILE_NAME).write_text("{}")
    store_default_model(workspace, "uz", model_directory.name)

    overview = app.call_rpc(app.create_session(), "models", "get_models_overview")["value"]
    assert (overview["token_source"], overview["is_admin"]) == ("saved", False)
    assert overview["models"][0]["name"] == "uzbek-600m"
    assert TOKEN not in json.dumps(overview)
    assert model_directory.name not in json.dumps(overview)
