"""Base models and fine-tunes from a mock Hub, and publishing to it."""

import pytest
import soundfile
import transformers
from huggingface_hub import constants, hf_hub_download

import earmark
from earmark.audio.samples import SAMPLE_RATE
from earmark.checkpoints.download import find_cached_checkpoint
from earmark.checkpoints.metadata import read_model_metadata, read_training_fingerprints
from earmark.transcription import EXAMPLE_AUDIO_PATH
from earmark.utils.hub_client import configure_hub
from tests.support.datasets import write_dataset
from tests.support.media import EXAMPLE_WAVEFORM
from tests.support.models.base_models import (
    write_mhubert_encoder,
    write_w2v_bert_encoder,
    write_xls_r_encoder,
)

pytestmark = pytest.mark.training

PUBLISHED_REPOSITORY = "team/model"


@pytest.mark.parametrize(
    ("name", "repository", "write_encoder", "weights_name"),
    [
        ("mhubert-147", "utter-project/mHuBERT-147", write_mhubert_encoder, "model.safetensors"),
        ("xls-r-300m", "facebook/wav2vec2-xls-r-300m", write_xls_r_encoder, "pytorch_model.bin"),
        ("w2v-bert-2", "facebook/w2v-bert-2.0", write_w2v_bert_encoder, "model.safetensors"),
    ],
)
def test_bare_encoder_downloads_for_finetuning_only(
    fake_hub,
    catalog,
    create_dataset,
    run_finetune,
    run_cli,
    tmp_path,
    name,
    repository,
    write_encoder,
    weights_name,
):
    fake_hub.add_directory(repository, write_encoder(tmp_path / "encoder"))
    assert "no CTC head" in run_cli("transcribe", EXAMPLE_AUDIO_PATH, "--model", name).stderr
    assert not fake_hub.served_files

    dataset = create_dataset(train=["ab", "ba", "a b"], test=["ba"])
    run_finetune(dataset, name, "--epochs", 1, "--learning-rate", 1e-6)
    assert sorted(fake_hub.served_files) == sorted(["config.json", "preprocessor_config.json", weights_name])
    assert read_model_metadata(tmp_path / "out").license == catalog.resolve_model(name).license
    pretrained_weights = transformers.AutoModel.from_pretrained(tmp_path / "encoder").state_dict()
    finetuned_weights = earmark.load_model(tmp_path / "out").recognizer.module.base_model.state_dict()
    for key, tensor in pretrained_weights.items():
        assert finetuned_weights[key].allclose(tensor, atol=1e-3), key

    fake_hub.repositories.clear()
    assert find_cached_checkpoint(catalog.resolve_model(repository))


@pytest.fixture
def publish_finetune(create_dataset, run_finetune, start_fake_hub, tmp_path):
    """Return a function that fine-tunes a model into `parent`, and serves that as PUBLISHED_REPOSITORY."""

    def publish_model(base_model):
        run_finetune(create_dataset(train=["one", "two"]), base_model, "--epochs", 1, out="parent")
        hub = start_fake_hub()
        hub.add_directory(PUBLISHED_REPOSITORY, tmp_path / "parent")
        return hub

    return publish_model


@pytest.fixture
def leaking_dataset(tmp_path):
    """Return a dataset whose test clip is a training clip of the published fine-tune."""
    dataset = write_dataset(tmp_path / "second", test=["one"], train=["three"])
    assert not (dataset / "dev.jsonl").exists()
    return dataset


def assert_inherits_from_parent(report, tmp_path):
    assert report["trained_on_test"] == 1
    assert read_training_fingerprints(tmp_path / "parent") < read_training_fingerprints(tmp_path / "out")
    assert read_model_metadata(tmp_path / "out").license == read_model_metadata(tmp_path / "parent").license


@pytest.mark.parametrize(
    ("family", "file_suffix"),
    [
        ("gigaam", ""),
        ("ctc", ""),
        ("ctc", ":model.safetensors"),
        pytest.param("whisper", "", marks=pytest.mark.network),
    ],
)
def test_hub_finetune_trains_offline_and_keeps_fingerprints(
    publish_finetune,
    leaking_dataset,
    tiny_gigaam,
    tiny_ctc,
    run_finetune,
    monkeypatch,
    tmp_path,
    family,
    file_suffix,
):
    hub = publish_finetune({"gigaam": tiny_gigaam, "ctc": tiny_ctc, "whisper": "whisper-tiny"}[family])
    name = PUBLISHED_REPOSITORY + file_suffix
    earmark.load_model(name)
    hub.repositories.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    report, _ = run_finetune(leaking_dataset, name, "--epochs", 1)
    assert_inherits_from_parent(report, tmp_path)


def test_finetune_cached_by_transformers_gets_its_fingerprints(
    publish_finetune, leaking_dataset, tiny_ctc, run_finetune, tmp_path
):
    publish_finetune(tiny_ctc)
    configure_hub()
    for path in (tmp_path / "parent").iterdir():
        if path.name.endswith(("config.json", "vocab.json", "tokens.json", ".safetensors")):
            hf_hub_download(PUBLISHED_REPOSITORY, path.name)
    report, _ = run_finetune(leaking_dataset, PUBLISHED_REPOSITORY, "--epochs", 1)
    assert_inherits_from_parent(report, tmp_path)


@pytest.mark.parametrize(
    ("flags", "has_language_model"),
    [((), True), (("--public",), False), (("--public", "--include-ngrams"), True)],
)
def test_public_push_omits_language_model_unless_asked(
    fake_hub, create_dataset, tiny_ctc, run_cli, tmp_path, flags, has_language_model
):
    directory = tmp_path / "out"
    run_cli("adapt", create_dataset(train=["one two"]), "--model", tiny_ctc, "--out", directory)
    result = run_cli("push", directory, "me/model", *flags)
    assert result.exit_code == 0, result.stderr
    assert ("ngrams.npz" in fake_hub.uploaded_files) == has_language_model
    assert ("--include-ngrams" in result.stderr) != has_language_model
    assert "A copy without that file" in (directory / "README.md").read_text()

    fake_hub.repositories[PUBLISHED_REPOSITORY] = {name: directory / name for name in fake_hub.uploaded_files}
    model = earmark.load_model(PUBLISHED_REPOSITORY)
    assert (model.recognizer.language_model is not None) == has_language_model
    # A short clip, because beam search is slow on the flat distributions of random weights.
    soundfile.write(tmp_path / "short.wav", EXAMPLE_WAVEFORM[: 2 * SAMPLE_RATE], SAMPLE_RATE)
    assert earmark.transcribe(tmp_path / "short.wav", model, "en").segments
