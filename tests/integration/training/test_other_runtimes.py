"""Fine-tunes in other runtimes, converted as docs/runtimes.md describes."""

import numpy as np
import onnxruntime
import pytest
import torch
import transformers

import earmark
from earmark.audio.samples import SAMPLE_RATE
from earmark.errors import ModelError
from earmark.models.base import InferenceConfig
from finetune.export_gigaam import export_gigaam_checkpoint
from tests.support.media import EXAMPLE_WAVEFORM

pytestmark = pytest.mark.training

CLIP = EXAMPLE_WAVEFORM[: 4 * SAMPLE_RATE]


@pytest.fixture
def finetune_model(create_dataset, run_finetune, tmp_path):
    """Return a function that trains `base_model` for one step, and returns the model directory."""

    def train_one_step(base_model):
        dataset = create_dataset(train=["one"])
        run_finetune(dataset, base_model, "--epochs", 1, "--no-augment", config="language_model = false")
        return tmp_path / "out"

    return train_one_step


def load_recognizer(path):
    return earmark.load_model(str(path)).recognizer


@pytest.mark.network
def test_whisper_finetune_gives_same_words_in_faster_whisper(finetune_model, tmp_path):
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    model_directory = finetune_model("whisper-tiny")
    copy_files = ["tokenizer.json", "preprocessor_config.json"]
    TransformersConverter(str(model_directory), copy_files=copy_files).convert(str(tmp_path / "converted"))
    model = WhisperModel(str(tmp_path / "converted"), "cpu", cpu_threads=1, local_files_only=True)
    segments, _ = model.transcribe(CLIP, language="en", beam_size=1, temperature=0, without_timestamps=True)

    (expected,) = earmark.load_model(str(model_directory)).transcribe([CLIP], InferenceConfig(), "en")
    assert len(expected.words) > 5
    assert "".join(segment.text for segment in segments).strip().lower() == expected.text.lower()


def test_ctc_finetune_gives_same_log_probs_in_onnx_runtime(finetune_model, tiny_ctc, tmp_path):
    model_directory = finetune_model(tiny_ctc)
    onnx_path = tmp_path / "model.onnx"
    torch.onnx.export(
        transformers.AutoModelForCTC.from_pretrained(model_directory),
        (torch.randn(1, SAMPLE_RATE),),
        onnx_path,
        input_names=["input_values"],
        dynamic_axes={"input_values": {1: "samples"}},
        dynamo=False,
    )
    processor = transformers.AutoProcessor.from_pretrained(model_directory)
    input_values = processor(CLIP, sampling_rate=SAMPLE_RATE, return_tensors="np").input_values
    (logits,) = onnxruntime.InferenceSession(onnx_path).run(None, {"input_values": input_values})

    with torch.inference_mode():
        (expected,) = load_recognizer(model_directory)._compute_batch_log_probs([CLIP])
    np.testing.assert_allclose(torch.tensor(logits[0]).log_softmax(dim=-1), expected, atol=1e-3)


def test_gigaam_finetune_exports_in_published_layout(finetune_model, tiny_gigaam, tmp_path):
    model_directory = finetune_model(tiny_gigaam)
    output_path = tmp_path / "checkpoints/run/best.pt"
    export_gigaam_checkpoint(model_directory, output_path)

    exported, published = (torch.load(path, weights_only=True) for path in (output_path, tiny_gigaam))
    assert {key: type(value) for key, value in exported.items()} == {
        key: type(value) for key, value in published.items()
    }
    assert {name: (tensor.shape, tensor.dtype) for name, tensor in exported["model"].items()} == {
        name: (tensor.shape, tensor.dtype) for name, tensor in published["model"].items()
    }
    assert exported["vocab"] == published["vocab"]
    assert exported["config"] == published["config"] | {"run_name": "out"}
    assert any(not tensor.equal(published["model"][name]) for name, tensor in exported["model"].items())
    torch.testing.assert_close(
        load_recognizer(output_path).module.state_dict(), load_recognizer(model_directory).module.state_dict()
    )
    with pytest.raises(FileExistsError):
        export_gigaam_checkpoint(model_directory, output_path)


def test_gigaam_export_rejects_other_families(tiny_ctc, tmp_path):
    with pytest.raises(ModelError, match="not a GigaAM model"):
        export_gigaam_checkpoint(tiny_ctc, tmp_path / "best.pt")
