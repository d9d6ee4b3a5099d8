"""A two-layer model, and a corpus on which a few seconds of training make it significantly better."""

from tests.support.factories import import_files, write_clip_dataset

TRAINING_TIMEOUT_SECONDS = 180
TRAINING_TIMEOUT_MS = 1000 * TRAINING_TIMEOUT_SECONDS
LANGUAGE = "tt"
BASE_MODEL = "constant"
BASE_HYPOTHESIS = "b"
REFERENCE = "a"
TRAIN_CLIP_COUNT = 150  # enough for training to last several progress updates
TEST_SPEAKER_COUNT = 10


def register_model(data_directory, name, checkpoint_path):
    entry = f'[{name}]\nsource = "{checkpoint_path}"\nlanguages = ["{LANGUAGE}"]'
    (data_directory / "catalogue.toml").write_text(entry)


def register_constant_model(data_directory, gigaam_path, directory):
    """Register a model that always outputs BASE_HYPOTHESIS, and that a few steps turn to REFERENCE."""
    import torch

    checkpoint = torch.load(gigaam_path, weights_only=True)
    checkpoint["model"]["head.decoder_layers.0.weight"].zero_()
    bias = checkpoint["model"]["head.decoder_layers.0.bias"].fill_(-20)
    bias[checkpoint["vocab"].index(BASE_HYPOTHESIS)] = 0.001
    bias[checkpoint["vocab"].index(REFERENCE)] = 0
    torch.save(checkpoint, directory / "best.pt")
    register_model(data_directory, BASE_MODEL, directory / "best.pt")


def import_reviewed_corpus(workspace, directory):
    """Import reviewed clips in every split, with enough test speakers for a significance test."""
    datasets = [
        ("train", "train-speaker", TRAIN_CLIP_COUNT),
        ("dev", "dev-speaker", 1),
        *(("test", f"test-speaker-{index}", 1) for index in range(TEST_SPEAKER_COUNT)),
    ]
    manifest_paths = [
        write_clip_dataset(
            directory / speaker, [REFERENCE] * count, seed, language=LANGUAGE, split=split, speaker=speaker
        )
        for seed, (split, speaker, count) in enumerate(datasets)
    ]
    assert not import_files(workspace, *manifest_paths, reviewed=True).failures
