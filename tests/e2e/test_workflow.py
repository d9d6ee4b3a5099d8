"""The whole workflow on real speech and real weights."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from earmark.audio.samples import SAMPLE_RATE
from earmark.datasets.loading import iter_utterance_audio
from earmark.formats.table_reader import read_reference_manifest
from tests.e2e.pages import ReviewPage, download_file, open_tab, select_dropdown_value
from tests.support.media import encode_media
from tests.support.server import REPOSITORY_ROOT

pytestmark = [pytest.mark.browser, pytest.mark.network, pytest.mark.training]
MODELS = ("whisper-tiny", "wav2vec2-english")
UTTERANCE_COUNT = 6
MODEL_TIMEOUT_MS = 120_000


@pytest.fixture
def utterances(speech_directory):
    entries = read_reference_manifest(speech_directory / "en-librispeech-other/manifest.jsonl")
    return [entry for entry in entries if entry.duration_seconds < 3][:UTTERANCE_COUNT]


def write_video(path, utterances):
    """Write a video whose audio is `utterances`, each followed by two seconds of silence."""
    clips = [np.pad(clip, (0, 2 * SAMPLE_RATE)) for _, clip in iter_utterance_audio(utterances)]
    return encode_media(path, np.concatenate(clips), "mp4", "aac", video_codec="mpeg4")


def compare_models(page, video_path):
    """Transcribe the video with MODELS, and return the drafts of the last one."""
    page.locator("#upload input[type=file]").set_input_files(video_path)
    page.get_by_role("button", name="Clear").last.click()
    for model in MODELS:
        select_dropdown_value(page, "Models", model)
    page.locator("#start-transcription").click()
    expect(page.locator("#transcribe")).to_contain_text("Marked where it differs", timeout=MODEL_TIMEOUT_MS)
    expect(page.locator("#transcribe tbody tr")).to_have_count(UTTERANCE_COUNT)
    return page.locator("#transcribe tbody td:last-child").all_inner_texts()


def download_export(page, output_directory):
    """Export the corrections, and return the extracted dataset directory."""
    open_tab(page, "Import & export")
    page.locator("#export").click()
    download = download_file(page, page.locator("#export-file a"))
    shutil.unpack_archive(download.path(), output_directory, "zip")
    (dataset_directory,) = output_directory.iterdir()
    return dataset_directory


def test_workflow_uploads_compares_corrects_restarts_exports_and_fine_tunes(
    utterances, page, server, run_cli, tmp_path
):
    references = [utterance.text for utterance in utterances]
    page.goto(server.url)
    drafts = compare_models(page, write_video(tmp_path / "a.mp4", utterances))
    assert drafts[0].lower() == references[0]

    page.get_by_role("button", name="Review this text of wav2vec2-english").click()
    editor = ReviewPage(page)
    for reference, draft in zip(references, drafts, strict=True):
        expect(editor.textarea).to_have_value(draft)
        editor.submit_correction(reference)
    expect(editor.get_part("emptyState")).to_contain_text("All done")

    server.kill()
    server.start()
    page.reload()
    expect(editor.get_part("counts")).to_have_text("6 done, 0 left")

    dataset_directory = download_export(page, tmp_path / "extracted")
    manifests = [path.read_text(encoding="utf-8") for path in dataset_directory.glob("*.jsonl")]
    rows = [json.loads(line) for manifest in manifests for line in manifest.splitlines()]
    assert sorted(row["text"] for row in rows) == sorted(references)
    for row in rows:
        assert soundfile.info(dataset_directory / row["audio_filepath"]).duration == row["duration"]

    model_directory = tmp_path / "tuned"
    options = ["--model", "whisper-tiny", "--out", model_directory, "--epochs", "2"]
    command = [sys.executable, "-m", "finetune", dataset_directory, *options]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=True)
    result = run_cli("transcribe", utterances[0].audio_path, "--model", model_directory)
    assert result.exit_code == 0, result.stderr
    assert result.stdout.strip()
