"""Many files in one command share batches, and keep their own results."""

import json

import pytest

from earmark.transcript import Hypothesis, Word
from tests.support.factories import write_speech
from tests.support.mocks.fake_recognizer import FakeRecognizer


class LengthRecognizer(FakeRecognizer):
    """Returns each clip's length as its text, and fails on a batch with the length `text`."""

    def transcribe(self, clips, language, glossary=None):
        self.clip_lengths.append([len(clip) for clip in clips])
        if any(str(len(clip)) == self.text for clip in clips):
            raise RuntimeError("bad clip")
        return [Hypothesis((Word(str(len(clip)), 0, len(clip), 1),)) for clip in clips]


@pytest.fixture
def paths(tmp_path):
    return [write_speech(tmp_path / f"{index}.wav", 1 + index % 2, seed=index) for index in range(5)]


@pytest.fixture
def transcribe_files(run_cli):
    def run_command(paths, *model_names):
        options = [f"--model={name}" for name in model_names]
        result = run_cli("transcribe", *paths, *options, "--format", "json")
        return [json.loads(line) for line in result.stdout.splitlines()], result.stderr

    return run_command


def test_shared_batches_give_the_results_of_separate_commands(add_fake_model, transcribe_files, paths):
    recognizer = add_fake_model(text="", recognizer_class=LengthRecognizer)
    add_fake_model(name="other")
    records, _ = transcribe_files(paths, "fake", "other")
    assert len(recognizer.clip_lengths) == 2  # a group of one file, and a group of the other four
    assert records == [record for path in paths for record in transcribe_files([path], "fake", "other")[0]]


def test_failure_on_one_file_spares_the_rest_of_its_batch(add_fake_model, transcribe_files, paths):
    recognizer = add_fake_model(text="", recognizer_class=LengthRecognizer)
    transcribe_files(paths[:2], "fake")
    short_file_lengths, long_file_lengths = recognizer.clip_lengths
    recognizer.text = str(max(set(long_file_lengths) - set(short_file_lengths)))
    records, errors = transcribe_files([paths[0], paths[1], paths[0]], "fake")
    assert [record["file"] for record in records] == [str(paths[0])] * 2
    assert errors.count("bad clip") == 1
