"""The product models, under their real names and in their real layouts, served by a mock Hub."""

import time

import pytest
import torch
import transformers
from huggingface_hub import constants

from earmark.audio.samples import SAMPLE_RATE
from earmark.checkpoints.download import download_checkpoint
from earmark.checkpoints.metadata import ModelMetadata, write_model_metadata
from earmark.inference.model import load_model
from earmark.transcript import ComputeType
from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.mocks.fake_hub import AUTHORIZED_TOKEN
from tests.support.models.checkpoints import write_sorani_checkpoint
from tests.support.models.random_checkpoints import write_khmer_checkpoint

UZBEK_REPOSITORY = "rustam1221/uzbek-asr-gigaam"
UZBEK_RUN_NAMES = (
    "base_220m",
    "punct_220m",
    "gemini_bench_220m",
    "gemini_full_220m",
    "large_bench_600m",
    "large_full_600m",
)


@pytest.fixture
def uzbek_hub(fake_hub, create_gigaam_checkpoint, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)  # between the Hub client's retries
    fake_hub.repositories[UZBEK_REPOSITORY] = {
        f"checkpoints/{run_name}/best.pt": create_gigaam_checkpoint("tiny") for run_name in UZBEK_RUN_NAMES
    }
    return fake_hub


def transcribe_in_float32(model, clips, language=None):
    return model.transcribe(clips, model.create_explicit_config(ComputeType.FLOAT32), language)


# The 600m layout differs only in size, and test_gigaam_reference.py loads it at full size.
@pytest.mark.parametrize(("name", "size"), [("uzbek-220m", "220m"), ("uzbek-600m", "small")])
def test_uzbek_downloads_one_of_six_checkpoints(
    run_cli, catalog, uzbek_hub, create_gigaam_checkpoint, monkeypatch, name, size
):
    file_name = catalog.resolve_model(name).file
    checkpoint_path = create_gigaam_checkpoint(size)
    uzbek_hub.repositories[UZBEK_REPOSITORY][file_name] = checkpoint_path
    uzbek_hub.gated_repositories.add(UZBEK_REPOSITORY)
    monkeypatch.setenv("HF_TOKEN", AUTHORIZED_TOKEN)
    exit_code, stdout, stderr = run_cli("models", "--check", name)
    assert (exit_code, uzbek_hub.served_files) == (0, [file_name]), stderr
    assert f"of {checkpoint_path.stat().st_size / 1e6:,.0f} MB" in stderr
    assert "GigaAm" in stdout
    assert "Ran on the example" in stdout
    (row,) = (line for line in run_cli("models").stdout.splitlines() if line.startswith(f"{name} "))
    assert " yes " in row


@pytest.mark.parametrize(("blank_id", "layer_count"), [(157, 12), (60, 1)])
def test_khmer_matches_transformers_processor(
    fake_hub, catalog, tmp_path, example_waveform, example_clip, blank_id, layer_count
):
    directory = write_khmer_checkpoint(tmp_path / "khmer", blank_id, num_hidden_layers=layer_count)
    processor = transformers.AutoProcessor.from_pretrained(directory)
    module = transformers.AutoModelForCTC.from_pretrained(directory)
    with torch.inference_mode():
        logits = module(**processor(example_clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")).logits[0]
        # Random weights rarely predict the blank, so its bias is raised until it wins half of the frames.
        margins = (logits.max(dim=-1).values - logits[:, blank_id]).sort().values
        bias_increase = margins[len(margins) // 2 :][:2].mean()  # between two frames, to avoid a tie
        module.lm_head.bias[blank_id] += bias_increase
        logits[:, blank_id] += bias_increase
    module.save_pretrained(directory)
    fake_hub.add_directory(catalog.resolve_model("khmer").source, directory)
    hypothesis, _ = transcribe_in_float32(load_model("khmer"), [example_clip, example_waveform], "km")
    expected_words = processor.decode(logits.argmax(dim=-1)).replace("[UNK]", "").split()
    assert expected_words
    assert hypothesis.text.split() == expected_words


@pytest.mark.network
@pytest.mark.parametrize("legacy_generation_config", [False, True])
def test_sorani_is_prompted_with_persian_token(
    start_fake_hub, catalog, tmp_path, example_clip, legacy_generation_config
):
    def generate_with_transformers(directory, **options):
        processor = transformers.AutoProcessor.from_pretrained(directory)
        module = transformers.WhisperForConditionalGeneration.from_pretrained(directory)
        features = processor(example_clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        token_ids = module.generate(features, max_new_tokens=6, **options)[0]
        return processor.decode(token_ids, skip_special_tokens=True).strip(" \ufffd")

    reference_directory = write_sorani_checkpoint(tmp_path / "reference")
    expected_prefix = generate_with_transformers(reference_directory, language="fa", task="transcribe")
    served_directory = write_sorani_checkpoint(tmp_path / "served", legacy_generation_config)
    start_fake_hub().add_directory(catalog.resolve_model("sorani").source, served_directory)
    model = load_model("sorani")
    recognizer = model.recognizer
    assert recognizer.build_prompt(recognizer.select_language_token("en")) == [50258, 50300, 50359, 50363]
    assert expected_prefix
    assert transcribe_in_float32(model, [example_clip])[0].text.startswith(expected_prefix)

    recognizer.save(tmp_path / "saved")
    assert generate_with_transformers(tmp_path / "saved") == expected_prefix
    assert load_model(tmp_path / "saved").recognizer.language_token == "fa"


def gate_repository(hub, _monkeypatch, _tmp_path):
    hub.gated_repositories.add(UZBEK_REPOSITORY)


def delete_repository(hub, _monkeypatch, _tmp_path):
    hub.repositories.clear()


def delete_checkpoint(hub, _monkeypatch, _tmp_path):
    del hub.repositories[UZBEK_REPOSITORY]["checkpoints/large_full_600m/best.pt"]


def truncate_downloads(hub, _monkeypatch, _tmp_path):
    hub.truncate_weights = True


def stop_hub(hub, _monkeypatch, _tmp_path):
    hub.shutdown()
    hub.server_close()


def enable_offline_mode(_hub, monkeypatch, _tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def corrupt_checkpoints(hub, _monkeypatch, tmp_path):
    corrupt_path = tmp_path / "corrupt.pt"
    corrupt_path.write_bytes(b"PK" + bytes(999))
    hub.repositories[UZBEK_REPOSITORY] = dict.fromkeys(hub.repositories[UZBEK_REPOSITORY], corrupt_path)


@pytest.mark.parametrize(
    ("inject_fault", "message"),
    [
        (gate_repository, f"is gated: accept its terms at https://huggingface.co/{UZBEK_REPOSITORY},"),
        (delete_repository, "does not exist or is private"),
        (delete_checkpoint, "It has checkpoints/base_220m/best.pt, checkpoints/punct_220m/best.pt"),
        (truncate_downloads, "was interrupted while downloading"),
        (stop_hub, "you are offline"),
        (enable_offline_mode, "unset HF_HUB_OFFLINE"),
        (corrupt_checkpoints, "is damaged"),
    ],
)
def test_download_failure_is_one_line_with_cause(
    run_cli, uzbek_hub, monkeypatch, tmp_path, inject_fault, message
):
    inject_fault(uzbek_hub, monkeypatch, tmp_path)
    exit_code, stdout, stderr = run_cli("transcribe", EXAMPLE_AUDIO_PATH, "--model", "uzbek-600m")
    (line,) = (line for line in stderr.splitlines() if "Downloading" not in line)
    assert (exit_code, stdout) == (1, "")
    assert line.startswith("uzbek-600m ")
    assert message in line


def test_interrupted_download_succeeds_on_retry_and_is_cached(run_cli, uzbek_hub):
    arguments = ("transcribe", EXAMPLE_AUDIO_PATH, "--model", "uzbek-600m")
    uzbek_hub.truncate_weights = True
    assert run_cli(*arguments).exit_code == 1
    uzbek_hub.truncate_weights = False
    exit_code, stdout, _ = run_cli(*arguments)
    assert exit_code == 0
    assert stdout
    uzbek_hub.repositories.clear()
    assert run_cli(*arguments) == (0, stdout, "")


def test_published_finetune_loads_offline_with_normalization(
    fake_hub, catalog, create_gigaam_checkpoint, tmp_path
):
    directory = tmp_path / "finetuned"
    load_model(create_gigaam_checkpoint("tiny")).recognizer.save(directory)
    metadata = ModelMetadata(
        id="0123",
        base_model="uzbek-600m",
        base_model_id=UZBEK_REPOSITORY,
        license="MIT",
        languages=["uz"],
        dataset_hash=None,
        training_settings={},
    )
    write_model_metadata(directory, metadata)
    fake_hub.add_directory("owner/finetuned", directory)
    download_checkpoint(catalog.resolve_model("owner/finetuned"))
    fake_hub.repositories.clear()
    assert load_model("owner/finetuned").create_explicit_config(ComputeType.FLOAT32).normalize_loudness
