"""faster-whisper and ONNX Runtime engines that run the same weights. They require the `bench` extra."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import faster_whisper
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

from benchmarks.reference_inference import REFERENCE_LOAD_OPTIONS, load_reference_gigaam
from benchmarks.timing import Engine
from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.decoding.ctc import decode_ctc
from earmark.kernels.device import get_cpu_features


def convert_whisper(checkpoint_directory: Path, output_directory: Path) -> None:
    """Convert a Whisper checkpoint to an int8 CTranslate2 model in `output_directory`."""
    converter = ctranslate2.converters.TransformersConverter(
        str(checkpoint_directory), copy_files=["tokenizer.json", "preprocessor_config.json"]
    )
    converter.convert(output_directory, quantization="int8")


def create_faster_whisper_engine(model_directory: Path, *, batched: bool) -> Engine:
    """Create a faster-whisper engine. It decodes greedily, as Earmark does, but skips word timestamps."""
    model = faster_whisper.WhisperModel(
        str(model_directory), "cpu", compute_type="int8", cpu_threads=torch.get_num_threads()
    )
    pipeline = faster_whisper.BatchedInferencePipeline(model) if batched else model

    def transcribe_clip(clip: Waveform) -> str:
        segments, _ = pipeline.transcribe(clip, language="en", beam_size=1, temperature=0, vad_filter=True)
        return "".join(segment.text for segment in segments)

    return lambda clips: [transcribe_clip(clip) for clip in clips]


def export_ctc_to_onnx(checkpoint_directory: Path, output_directory: Path) -> None:
    """Export a transformers CTC checkpoint as float32.onnx and int8.onnx in `output_directory`."""
    module = transformers.AutoModelForCTC.from_pretrained(checkpoint_directory, **REFERENCE_LOAD_OPTIONS)
    _export_to_onnx(module, (torch.randn(1, SAMPLE_RATE),), {"waveform": {1: "samples"}}, output_directory)


def export_gigaam_to_onnx(checkpoint_directory: Path, output_directory: Path) -> None:
    """Export the GigaAM encoder, which is 99% of the computation, as float32.onnx and int8.onnx."""
    encoder = load_reference_gigaam(checkpoint_directory).module.encoder
    example_inputs = (torch.randn(1, 64, 100), torch.tensor([100]))
    _export_to_onnx(encoder, example_inputs, {"features": {2: "frames"}, "length": {}}, output_directory)


def create_onnx_ctc_engine(checkpoint_directory: Path, onnx_path: Path) -> Engine:
    """Create an engine that runs `onnx_path` with the processor in `checkpoint_directory`."""
    session = _create_session(onnx_path)
    processor: Any = transformers.AutoProcessor.from_pretrained(checkpoint_directory)

    def transcribe_clip(clip: Waveform) -> str:
        waveform = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="np").input_values
        logits = session.run(None, {"waveform": waveform})[0]
        return str(processor.decode(logits[0].argmax(axis=-1)))

    return lambda clips: [transcribe_clip(clip) for clip in clips]


def create_onnx_gigaam_engine(checkpoint_directory: Path, onnx_path: Path) -> Engine:
    """Create an engine that runs the encoder in `onnx_path`, and the featurizer and CTC head in torch."""
    session = _create_session(onnx_path)
    recognizer = load_reference_gigaam(checkpoint_directory)
    featurizer = recognizer.module.preprocessor["featurizer"]
    head = recognizer.module.head["decoder_layers"]
    torch.set_num_threads(1)  # Idle torch threads would spin and compete with the session's threads.

    @torch.inference_mode()
    def transcribe(clips: Sequence[Waveform]) -> list[str]:
        hypotheses = []
        for clip in clips:
            features = featurizer(torch.tensor(clip)[None]).numpy()
            encoded = session.run(None, {"features": features, "length": [features.shape[2]]})[0]
            log_probs = head(torch.tensor(encoded).mT)[0].T.log_softmax(dim=-1)
            hypotheses.append(decode_ctc(log_probs.numpy(), recognizer.vocabulary, len(clip)).text)
        return hypotheses

    return transcribe


def _export_to_onnx(
    module: torch.nn.Module,
    example_inputs: tuple[torch.Tensor, ...],
    dynamic_axes: dict[str, dict[int, str]],
    output_directory: Path,
) -> None:
    output_directory.mkdir()
    float32_path = str(output_directory / "float32.onnx")
    torch.onnx.export(
        module,
        example_inputs,
        float32_path,
        input_names=list(dynamic_axes),
        dynamic_axes=dynamic_axes,
        dynamo=False,
    )
    # Without VNNI, full-range weights overflow, so the ONNX Runtime manual recommends reduce_range.
    quantize_dynamic(
        float32_path,
        output_directory / "int8.onnx",
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=not get_cpu_features().has_vnni,
    )


def _create_session(onnx_path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(onnx_path, options)
