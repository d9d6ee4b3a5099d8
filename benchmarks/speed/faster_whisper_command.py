"""A faster-whisper command line: MODEL_DIRECTORY THREAD_COUNT FILE... prints a line of text for each file."""

import sys

import soundfile


def main() -> None:
    """Transcribe greedily with VAD, as Earmark does, but without word timestamps."""
    # CTranslate2 imports these for its converters if they are installed, which its users need not wait for.
    sys.modules.update(torch=None, transformers=None)  # type: ignore[call-overload]
    from faster_whisper import WhisperModel

    model_directory, thread_count, *paths = sys.argv[1:]
    model = WhisperModel(model_directory, "cpu", compute_type="int8", cpu_threads=int(thread_count))
    for path in paths:
        # The files are 16 kHz mono. faster-whisper's own reader fails with PyAV 19.
        waveform, _ = soundfile.read(path, dtype="float32")
        segments, _ = model.transcribe(waveform, language="en", beam_size=1, temperature=0, vad_filter=True)
        print("".join(segment.text for segment in segments).replace("\n", " "))


if __name__ == "__main__":
    main()
