import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers

import earmark
from annotate.training.model_registry import get_default_model
from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import SAMPLE_RATE
from earmark.checkpoints.metadata import REPORT_FILE_NAME
from earmark.evaluation.bootstrap import MIN_RESAMPLING_GROUPS
from earmark.evaluation.report import TrainingReport
from earmark.formats.manifest import ManifestEntry
from earmark.models.base import InferenceConfig
from earmark.utils.files import read_json_model
from finetune.dataset import Corpus, Utterance
from finetune.recipes.base import InvalidExampleError
from finetune.recipes.registry import get_recipe_class
from finetune.recipes.whisper import IGNORE_INDEX
from finetune.training.batching import Batch, pad_clips
from tests.support.datasets import TINY_CTC_CONFIG
from tests.support.factories import write_manifest
from tests.support.media import EXAMPLE_WAVEFORM
from tests.support.models.checkpoints import write_bare_encoder

pytestmark = pytest.mark.training


def create_entry(text, language="en"):
    return ManifestEntry(Path("a.wav"), "line 1", text, language=language)


def create_recipe(model, texts, language="en", **options):
    recognizer = earmark.load_model(str(model)).recognizer
    corpus = Corpus(
        None, [Utterance(create_entry(text, language), SAMPLE_RATE, frozenset()) for text in texts]
    )
    recipe_class = get_recipe_class(recognizer)
    return recipe_class(recognizer, corpus, recipe_class.default_options.model_copy(update=options))


def transcribe_clip(model, clip):
    return earmark.load_model(str(model)).transcribe([clip], InferenceConfig())[0].text


def read_rows_by_duration(directory):
    """Return the manifest rows of the speech dataset in `directory`, shortest first, with absolute paths."""
    rows = map(json.loads, (directory / "manifest.jsonl").read_text().splitlines())
    rows = [row | {"audio_filepath": str(directory / row["audio_filepath"])} for row in rows]
    return sorted(rows, key=lambda row: row["duration"])


@pytest.fixture
def overfit_model(run_finetune, run_cli, tmp_path):
    """Return a function that trains on `rows`, and checks that the model reproduces them."""

    def train_and_evaluate(base_model, rows, epochs):
        manifest = write_manifest(tmp_path / "train.jsonl", rows)
        flags = ("--epochs", epochs, "--learning-rate", 1e-3, "--batch-seconds", 8, "--no-augment")
        run_finetune(tmp_path, base_model, *flags, config="lora_rank = 32")
        result = run_cli("evaluate", manifest, "--json", "--model", tmp_path / "out")
        assert json.loads(result.stdout)["cer"] < 0.05

    return train_and_evaluate


def test_gigaam_overfits_real_clips(speech_directory, create_gigaam_checkpoint, overfit_model):
    rows = read_rows_by_duration(speech_directory / "ckb-bd4sk")[:4]
    overfit_model(create_gigaam_checkpoint("small"), rows, epochs=120)


def test_finetune_on_real_speech_is_significantly_better_and_is_promoted(
    speech_directory, tiny_gigaam, run_finetune, run_cli, workspace, tmp_path
):
    rows = read_rows_by_duration(speech_directory / "ckb-bd4sk")
    # The dataset has one speaker. A label per clip makes the significance test possible on so few clips.
    rows = [row | {"speaker": f"s{index}"} for index, row in enumerate(rows)]
    for split, row_count in (("train", 80), ("dev", 8), ("test", MIN_RESAMPLING_GROUPS)):
        write_manifest(
            tmp_path / f"{split}.jsonl", [row for row in rows if row["split"] == split][:row_count]
        )
    flags = ("--epochs", 16, "--learning-rate", 3e-3, "--batch-seconds", 8, "--no-augment")
    run_finetune(tmp_path, tiny_gigaam, *flags, config="language_model = false")

    comparison = read_json_model(tmp_path / "out" / REPORT_FILE_NAME, TrainingReport).comparison
    assert comparison.outcome == "better"
    assert comparison.candidate_error_rate < 0.9  # empty output, whose CER is 1, would also be better
    result = run_cli("promote", tmp_path / "out")
    assert result.exit_code == 0, result.stderr
    assert get_default_model(workspace, "ckb").startswith("out-")


@pytest.mark.parametrize("family", ["ctc", pytest.param("whisper", marks=pytest.mark.network)])
def test_recipe_overfits_real_clips_and_output_loads_in_transformers(
    speech_directory, tiny_ctc, overfit_model, tmp_path, family
):
    rows = read_rows_by_duration(speech_directory / "ckb-bd4sk")[:4]
    if family == "ctc":  # in letters that it lacks, each in three rows, so that its head is new
        for row in rows:
            row["text"] = "".join(chr(ord(item) + 0x1090) if item.isalpha() else item for item in row["text"])
        overfit_model(tiny_ctc, 3 * rows, epochs=150)
    else:
        overfit_model("whisper-tiny", rows, epochs=14)
    clip = normalize_loudness(soundfile.read(rows[0]["audio_filepath"], dtype="float32")[0])
    pipeline = transformers.pipeline("automatic-speech-recognition", str(tmp_path / "out"), device="cpu")
    assert pipeline(clip.copy())["text"].strip() == transcribe_clip(tmp_path / "out", clip)


@pytest.mark.parametrize(
    "config",
    [
        {"feat_extract_norm": "group"},
        {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True},
    ],
)
def test_batched_training_forward_equals_inference_on_each_clip(tiny_ctc, tmp_path, config):
    torch.manual_seed(0)
    module_config = transformers.Wav2Vec2Config(vocab_size=158, pad_token_id=157, **TINY_CTC_CONFIG | config)
    transformers.AutoProcessor.from_pretrained(tiny_ctc).save_pretrained(tmp_path)
    transformers.Wav2Vec2ForCTC(module_config).save_pretrained(tmp_path)
    recipe = create_recipe(tmp_path, ["a"]).eval()
    clips = [EXAMPLE_WAVEFORM[8000:40000], EXAMPLE_WAVEFORM[20000:31111]]
    for actual, expected in zip(
        recipe.compute_log_probs(clips), recipe.recognizer.compute_log_probs(clips), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("family", ["gigaam", "ctc"])
def test_new_characters_keep_output_and_exclude_typos(tiny_gigaam, tiny_ctc, tmp_path, family):
    model = tiny_gigaam if family == "gigaam" else tiny_ctc
    expected = transcribe_clip(model, EXAMPLE_WAVEFORM)
    recipe = create_recipe(
        model, ["ñ a 7", "ñ b 7", "ñ ß 7"] if family == "gigaam" else ["ñ a", "ñ b", "ñ ß"]
    )
    assert recipe.derived_settings["new_symbols"] == ["ñ"]
    head_weight = recipe.recognizer.head.weight
    assert torch.equal(head_weight[recipe.token_ids["ñ"]], head_weight[recipe.token_ids["n"]])
    with pytest.raises(InvalidExampleError, match="lacks ß"):
        recipe.encode_label(create_entry("ß"), SAMPLE_RATE)
    recipe.recognizer.save(tmp_path)
    assert transcribe_clip(tmp_path, EXAMPLE_WAVEFORM) == expected


def test_new_head_trains_alone_first(tiny_ctc):
    recipe = create_recipe(tiny_ctc, 3 * ["ڕۆژ"], "ckb")

    def list_trainable_parts(is_head_only):
        recipe.set_head_only(is_head_only)
        return {name.split(".")[2] for name, tensor in recipe.named_parameters() if tensor.requires_grad}

    assert recipe.has_new_head
    assert list_trainable_parts(True) == {"weight", "bias"}
    assert "encoder" in list_trainable_parts(False)
    assert "feature_extractor" not in list_trainable_parts(False)


def test_ctc_label_needs_frame_per_token_and_repeat(tiny_gigaam):
    recipe = create_recipe(tiny_gigaam, ["a"])
    label = recipe.encode_label(create_entry("ab" * 12 + "c"), SAMPLE_RATE)  # 25 frames
    loss = recipe(
        Batch(pad_clips([EXAMPLE_WAVEFORM[:SAMPLE_RATE]], use_buckets=False), [SAMPLE_RATE], [label])
    )
    assert 0 < loss < float("inf")
    for text, sample_count in (("ab" * 12 + "b", SAMPLE_RATE), ("a long sentence", SAMPLE_RATE // 5)):
        with pytest.raises(InvalidExampleError, match="too short"):
            recipe.encode_label(create_entry(text), sample_count)


@pytest.mark.parametrize("architecture", ["hubert", "w2v-bert"])
def test_bare_encoder_gets_vocabulary_and_head(
    create_dataset, tiny_ctc, run_finetune, run_cli, tmp_path, architecture
):
    encoder = tmp_path / "encoder"
    if architecture == "hubert":
        write_bare_encoder(tiny_ctc, encoder)
    else:
        config = transformers.Wav2Vec2BertConfig(num_hidden_layers=1, hidden_size=32, intermediate_size=32)
        transformers.Wav2Vec2BertModel(config).save_pretrained(encoder)
        transformers.SeamlessM4TFeatureExtractor().save_pretrained(encoder)
    dataset = create_dataset(train=["Ab cé.", "cé ba.", "BA cé."], dev=["ab"], test=["ba"])
    refusal = run_cli("transcribe", dataset / "test0.flac", "--model", encoder).stderr
    assert "no CTC head" in refusal
    assert "damaged" not in refusal
    report, _ = run_finetune(dataset, encoder, "--epochs", 20, "--learning-rate", 1e-3, "--no-augment")
    assert report["loss_curve"][-1] < report["loss_curve"][0] / 2
    assert "".join(earmark.load_model(str(tmp_path / "out")).recognizer.vocabulary) == " .abcé"
    assert json.loads((tmp_path / "out/earmark.json").read_text())["parent"] == str(encoder)


@pytest.mark.network
def test_whisper_label_has_one_start_one_end_and_no_truncation():
    recipe = create_recipe("whisper-tiny", ["ڕۆژ"], "ckb", token="fa")
    short, long = (recipe.encode_label(create_entry(text, "ckb"), SAMPLE_RATE) for text in ("ڕۆژ", "ڕۆژ باش"))
    inputs, targets = recipe.shift_labels([short, long])
    assert inputs[:, :4].tolist() == 2 * [[50258, 50300, 50359, 50363]]
    assert (inputs == 50258).sum() == 2
    assert targets[0][targets[0] != IGNORE_INDEX].tolist() == short[4:]
    assert short.count(50257) == 1
    assert len(recipe.encode_label(create_entry("و " * 443, "ckb"), SAMPLE_RATE)) == 448
    with pytest.raises(InvalidExampleError, match="449 tokens"):
        recipe.encode_label(create_entry("و " * 444, "ckb"), SAMPLE_RATE)


@pytest.mark.network
def test_whisper_keeps_configured_token_or_selects_one(
    create_dataset, run_finetune, data_directory, tmp_path
):
    data_directory.mkdir()
    (data_directory / "catalogue.toml").write_text(
        '[persian]\nsource = "openai/whisper-tiny"\nwhisper_token = "fa"\n'
    )
    # English speech under a code that Whisper lacks, whose nearest token would be fa.
    dataset = create_dataset(train=[{"text": "Earmark turns your.", "language": "ckb", "duration": 2}])
    for base_model, token in (("persian", "fa"), ("whisper-tiny", "en")):
        run_finetune(dataset, base_model, "--epochs", 1, out=token)
        assert earmark.load_model(str(tmp_path / token)).recognizer.select_language_token("ckb") == token


@pytest.mark.network
def test_whisper_keeps_formatting_after_unformatted_corrections(speech_directory, run_finetune, tmp_path):
    rows = read_rows_by_duration(speech_directory / "en-librispeech-other")[:5]
    assert all(row["text"].islower() for row in rows)
    write_manifest(tmp_path / "train.jsonl", rows[:4])
    report, _ = run_finetune(tmp_path, "whisper-tiny", "--epochs", 6, "--no-augment")
    assert "punctuation and capitals were added" in " ".join(report["notes"])
    for row in (rows[0], rows[4]):
        text = earmark.transcribe(row["audio_filepath"], earmark.load_model(str(tmp_path / "out")), "en").text
        assert text[0].isupper()
        assert text[-1] in ".?!"


@pytest.mark.network
def test_whisper_joins_rows_within_the_window_and_the_prompt():
    recipe = create_recipe("whisper-tiny", ["one"], token="en")
    texts, seconds = ["One.", "Two.", "Three.", "word " * 440], [10, 15, 10, 1]
    clips = [np.full(SAMPLE_RATE * length, index, "float32") for index, length in enumerate(seconds)]
    labels = [recipe.encode_label(create_entry(text), SAMPLE_RATE) for text in texts]
    joined = recipe.join_rows(Batch(pad_clips(clips, use_buckets=False), list(map(len, clips)), labels))
    assert joined.labels == [recipe.encode_label(create_entry("One. Two."), SAMPLE_RATE), *labels[2:]]
    np.testing.assert_array_equal(joined.get_clips()[0], np.concatenate(clips[:2]))
