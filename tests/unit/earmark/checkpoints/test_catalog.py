"""Model name resolution, and isolation of errors in the user's catalog."""

import pytest

from earmark.checkpoints.catalog import Catalog, get_checkpoint_id
from earmark.checkpoints.metadata import ModelMetadata, write_model_metadata
from earmark.errors import ModelError

VALID_ENTRY = '[{}]\nsource = "owner/valid"\nlanguages = ["ckb"]\nlicence = "MIT"\n'


@pytest.fixture
def write_catalog(settings):
    def write_text(text):
        settings.data_directory.create_root()
        settings.data_directory.catalog_path.write_text(text)

    return write_text


@pytest.fixture
def registered_directory(settings):
    directory = settings.data_directory.models_directory / "tuned"
    directory.mkdir(parents=True)
    metadata = ModelMetadata(
        id="0123",
        base_model="khmer",
        base_model_id="owner/name",
        license="CC0",
        languages=["km"],
        dataset_hash=None,
        training_settings={},
    )
    write_model_metadata(directory, metadata)
    return directory


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('[broken]\nsource = "a/b"\nlangauges = ["en"]\n', "unknown key `langauges`"),
        ('[broken]\nlanguages = ["en"]\n', "`source` is missing"),
        ('[broken]\nsource = "a/b"\nlanguages = "en"\n', "must be a list"),
        ("[broken]\nsource = true\n", "`source`"),
        ('[broken]\nsource = "a/b\n', "line 6"),
        ('[broken\nsource = "a/b"\n', "line 5"),
        ('[broken]\nsource = "a/b"\nlanguages = ["en"\n', "array"),
        ('[broken]\nsource = "a/b"\n[broken]\nsource = "a/c"\n', "more than once"),
    ],
)
def test_invalid_entry_affects_only_itself(catalog, write_catalog, settings, caplog, entry, cause):
    write_catalog(VALID_ENTRY.format("before") + entry + VALID_ENTRY.format("after"))
    assert catalog.list_models_for_language("ckb") == ["sorani", "before", "after"]
    assert catalog.resolve_model("after").license == "MIT"
    assert catalog.resolve_model("whisper-base").source == "openai/whisper-base"
    with pytest.raises(ModelError) as error_info:
        catalog.resolve_model("broken")
    message = str(error_info.value)
    assert str(settings.data_directory.catalog_path) in message
    assert cause in message
    assert catalog.list_errors() == caplog.messages == [message]


@pytest.mark.parametrize("content", [b"stray text\n", b"\xe9\xe9"])
def test_error_outside_entries_is_reported(catalog, settings, content):
    settings.data_directory.create_root()
    settings.data_directory.catalog_path.write_bytes(content)
    assert catalog.list_catalog_models() == Catalog().list_catalog_models()
    with pytest.raises(ModelError, match=r"not a catalog name.*catalogue\.toml"):
        catalog.resolve_model("mine")


def test_invalid_override_is_not_replaced_by_bundled_model(catalog, write_catalog):
    write_catalog('[khmer]\nsorce = "owner/mine"\n')
    with pytest.raises(ModelError, match="sorce"):
        catalog.resolve_model("khmer")
    write_catalog('[khmer]\nsource = "owner/mine"\n')
    assert catalog.resolve_model("khmer").source == "owner/mine"
    assert catalog.list_errors() == []


def test_hub_id_inherits_catalog_properties(catalog):
    assert catalog.resolve_model("SECT19N/whisper-small-ckb-merged").whisper_token == "fa"
    spec = catalog.resolve_model("owner/name@main:sub/best.pt")
    assert (spec.source, spec.revision, spec.file) == ("owner/name", "main", "sub/best.pt")


def test_finetuned_model_has_one_id_under_every_name(catalog, write_catalog, registered_directory):
    write_catalog('[alias]\nsource = "models/tuned"\nlanguages = ["en"]\n')
    specs = [catalog.resolve_model(name) for name in ("tuned", str(registered_directory), "alias")]
    assert [get_checkpoint_id(spec) for spec in specs] == 3 * ["0123"]
    assert [spec.license for spec in specs] == 3 * ["CC0"]
    assert [spec.languages for spec in specs] == [["km"], ["km"], ["en"]]


def test_damaged_metadata_affects_only_its_model(catalog, write_catalog, registered_directory):
    write_catalog('[alias]\nsource = "models/tuned"\n')
    (registered_directory / "earmark.json").write_text("{")
    assert catalog.list_registered_models() == {}
    assert catalog.resolve_model("owner/name").source == "owner/name"
    for name in ("tuned", "alias"):
        with pytest.raises(ModelError, match=r"earmark\.json is damaged"):
            catalog.resolve_model(name)


def test_defaults_prefer_specialized_models_to_whisper(catalog, data_directory):
    data_directory.mkdir(exist_ok=True)
    (data_directory / "catalogue.toml").write_text('[tatar]\nsource = "team/tatar"\nlanguages = ["tt"]')
    expected_defaults = {
        "uz": "uzbek-600m",
        "km": "khmer",
        "ckb": "sorani",
        "en": "whisper-small",
        "fr": "whisper-small",
        "kk": "gigaam-220m",
        "tt": "tatar",
        "sw": "whisper-small",
    }
    assert {
        code: catalog.list_models_for_language(code)[0] for code in expected_defaults
    } == expected_defaults
    assert catalog.list_models_for_language("mdw") == []


def test_whisper_entries_list_all_language_tokens(catalog):
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    codes = set(LANGUAGES) - {"jw"} | {"jv"}
    assert set(catalog.resolve_model("whisper-large-v3-turbo").languages) == codes
    for name in ("whisper-tiny", "whisper-base", "whisper-small"):
        assert set(catalog.resolve_model(name).languages) == codes - {"yue"}


def test_bare_encoders_are_listed_as_base_models_only(catalog):
    base_only_names = catalog.list_base_models().keys() - catalog.list_catalog_models().keys()
    assert base_only_names == {"mhubert-147", "xls-r-300m", "w2v-bert-2"}
