"""MMS, as a tiny checkpoint in its exact layout, served by a mock Hub under its real name."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers
from safetensors.torch import load_file

import earmark
from earmark.audio.samples import SAMPLE_RATE
from earmark.errors import ModelError
from earmark.models.base import InferenceConfig
from earmark.transcription import EXAMPLE_AUDIO_PATH
from storage.tables import Segment
from tests.support.factories import import_files, write_clip_dataset
from tests.support.media import EXAMPLE_WAVEFORM
from tests.support.models.base_models import MMS_ALPHABETS, MMS_REPOSITORY, write_mms_checkpoint

pytestmark = pytest.mark.training

MODEL = "mms-1b-all"
CLIP = EXAMPLE_WAVEFORM[8000:40000]
UNNORMALIZED_CONFIG = InferenceConfig(normalize_loudness=False)


@pytest.fixture(scope="module")
def mms_directory(tmp_path_factory):
    return write_mms_checkpoint(tmp_path_factory.mktemp("mms"))


@pytest.fixture
def mms_hub(fake_hub, mms_directory):
    fake_hub.add_directory(MMS_REPOSITORY, mms_directory)
    return fake_hub


def list_served_weights(hub):
    return [name for name in hub.served_files if not name.endswith(".json")]


def run_transformers(directory, adapter_name=None):
    """Return the log-probabilities and the text of CLIP, as the model card computes them."""
    module = transformers.AutoModelForCTC.from_pretrained(directory)
    processor = transformers.AutoProcessor.from_pretrained(directory)
    if adapter_name:
        processor.tokenizer.set_target_lang(adapter_name)
        module.load_adapter(adapter_name)
    with torch.inference_mode():
        logits = module(**processor(CLIP, sampling_rate=SAMPLE_RATE, return_tensors="pt")).logits[0]
    text = processor.decode(logits.argmax(dim=-1))
    for token in ("<s>", "</s>", "<unk>"):
        text = text.replace(token, "")
    return logits.log_softmax(dim=-1).numpy(), " ".join(text.split())


def create_rows(language, *texts):
    return [{"text": text, "language": language} for text in texts]


def test_each_language_matches_transformers_and_downloads_one_adapter(mms_hub, mms_directory):
    model = earmark.load_model(MODEL)
    adapter_names = {"fr": "fra", "uz": "uzb-script_latin", "sw": "swh", "en": "eng"}
    for language in [*adapter_names, "fr"]:
        (hypothesis,) = model.transcribe([CLIP], UNNORMALIZED_CONFIG, language)
        expected_log_probs, expected_text = run_transformers(mms_directory, adapter_names[language])
        np.testing.assert_allclose(
            model.recognizer.compute_log_probs([CLIP])[0], expected_log_probs, atol=1e-3
        )
        assert hypothesis.text == expected_text != ""
    adapter_files = [f"adapter.{name}.safetensors" for name in adapter_names.values()]
    assert list_served_weights(mms_hub) == ["model.safetensors", *adapter_files]


def test_cached_adapter_loads_offline_and_failed_switch_changes_nothing(mms_hub):
    expected = earmark.load_model(MODEL).transcribe([CLIP], UNNORMALIZED_CONFIG, "fr")
    mms_hub.repositories.clear()
    model = earmark.load_model(MMS_REPOSITORY)
    assert model.transcribe([CLIP], UNNORMALIZED_CONFIG, "fr") == expected
    with pytest.raises(ModelError, match=r"adapter\.swh\.safetensors of facebook/mms-1b-all"):
        model.transcribe([CLIP], UNNORMALIZED_CONFIG, "sw")
    assert model.transcribe([CLIP], UNNORMALIZED_CONFIG, "fr") == expected


@pytest.mark.parametrize(
    ("flags", "expected_error"),
    [
        ((), "cannot detect the language"),
        (("--language", "und"), "cannot detect the language"),
        (("--language", "mdw"), "no adapter for the language 'mdw'"),
        (("--language", "cak"), "cak-dialect_central, cak-dialect_western"),
    ],
)
def test_missing_or_unknown_language_is_refused(mms_hub, run_cli, flags, expected_error):
    result = run_cli("transcribe", EXAMPLE_AUDIO_PATH, "--model", MODEL, *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert expected_error in result.stderr


def test_smoke_test_uses_english_adapter(mms_hub, run_cli):
    assert "Ran on the example" in run_cli("models", "--check", MODEL).stdout


def test_catalog_entry_fixes_adapter(mms_hub, data_directory):
    data_directory.mkdir()
    entry = f'[cyrillic]\nsource = "{MMS_REPOSITORY}"\nadapter = "uzb-script_cyrillic"'
    (data_directory / "catalogue.toml").write_text(entry)
    text = earmark.transcribe(EXAMPLE_AUDIO_PATH, earmark.load_model("cyrillic"), "uz").text
    assert set() < set("".join(text.split())) <= set(MMS_ALPHABETS["uzb-script_cyrillic"])


def test_local_copy_reports_missing_or_foreign_adapter(mms_directory, tmp_path):
    directory = shutil.copytree(mms_directory, tmp_path / "mms")
    (directory / "adapter.fra.safetensors").unlink()
    shutil.copy(directory / "model.safetensors", directory / "adapter.swh.safetensors")
    model = earmark.load_model(directory)
    for language, expected_error in (("fr", "missing or damaged"), ("sw", "does not match")):
        with pytest.raises(ModelError, match=expected_error):
            model.transcribe([CLIP], UNNORMALIZED_CONFIG, language)


def test_evaluation_uses_adapter_of_each_row(mms_hub, create_dataset, run_cli, tmp_path):
    dataset = create_dataset(
        test=create_rows("fr", "un") + create_rows("sw", "moja") + create_rows("fr", "à")
    )
    predictions_path = tmp_path / "predictions.jsonl"
    result = run_cli("evaluate", dataset / "test.jsonl", "--model", MODEL, "--predictions", predictions_path)
    assert result.exit_code == 0, result.stderr
    model = earmark.load_model(MODEL)
    rows = map(json.loads, predictions_path.read_text().splitlines())
    for index, (row, language) in enumerate(zip(rows, ("fr", "sw", "fr"), strict=True)):
        clip, _ = soundfile.read(dataset / f"test{index}.flac", dtype="float32")
        assert row["hypothesis"] == model.transcribe([clip], InferenceConfig(), language)[0].text


def test_import_job_drafts_with_adapter_of_each_recording(mms_hub, workspace, tmp_path):
    manifest_paths = [
        write_clip_dataset(tmp_path / language, [None], seed, language=language, offset=0)
        for seed, language in enumerate(("sw", "ln"))
    ]
    assert not import_files(workspace, *manifest_paths, models=[MODEL]).failures
    with workspace.database.read() as session:
        texts = {segment.language: segment.text for segment in session.query(Segment)}
    for language, adapter_name in (("sw", "swh"), ("ln", "lin")):
        assert set() < set("".join(texts[language].split())) <= set(MMS_ALPHABETS[adapter_name])
    assert "adapter.eng.safetensors" not in mms_hub.served_files


@pytest.mark.parametrize(
    ("language", "text", "adapter_name", "expected_message"),
    [
        ("fr", "ça là", "fra", "starts from the MMS adapter fra"),
        (
            "mdw",
            "ɛbɔ ωa",
            "lin",
            "no adapter for the language 'mdw', so training starts from the adapter lin",
        ),
    ],
)
def test_finetune_trains_only_adapter_and_loads_in_transformers(
    mms_hub,
    mms_directory,
    create_dataset,
    run_finetune,
    tmp_path,
    language,
    text,
    adapter_name,
    expected_message,
):
    rows = create_rows(language, text)
    dataset = create_dataset(train=3 * rows, dev=rows, test=rows)
    flags = ("--epochs", 30, "--learning-rate", 1e-3, "--no-augment")
    report, log = run_finetune(dataset, MODEL, *flags, config="language_model = false")
    assert expected_message in log
    assert report["loss_curve"][-1] < report["loss_curve"][0] / 2
    assert list_served_weights(mms_hub) == ["model.safetensors", f"adapter.{adapter_name}.safetensors"]

    output_directory = tmp_path / "out"
    adapter_weights = load_file(mms_directory / f"adapter.{adapter_name}.safetensors")
    initial_weights = load_file(mms_directory / "model.safetensors") | adapter_weights
    trained_weights = load_file(output_directory / "model.safetensors")
    changed_names = {
        name for name, tensor in trained_weights.items() if not tensor.equal(initial_weights[name])
    }
    assert changed_names == set(adapter_weights)

    recognizer = earmark.load_model(output_directory).recognizer
    assert set(text) <= set(recognizer.vocabulary)
    expected_log_probs, expected_text = run_transformers(output_directory)
    np.testing.assert_allclose(recognizer.compute_log_probs([CLIP])[0], expected_log_probs, atol=1e-3)
    assert recognizer.transcribe([CLIP], None)[0].text == expected_text


def test_language_model_adaptation_keeps_adapter_of_language(
    mms_hub, mms_directory, create_dataset, run_cli, tmp_path
):
    dataset = create_dataset(train=create_rows("fr", "ça va"), dev=create_rows("fr", "va"))
    result = run_cli("adapt", dataset, "--model", MODEL, "--out", tmp_path / "out")
    assert result.exit_code == 0, result.stderr
    (log_probs,) = earmark.load_model(tmp_path / "out").recognizer.compute_log_probs([CLIP])
    np.testing.assert_allclose(log_probs, run_transformers(mms_directory, "fra")[0], atol=1e-3)
