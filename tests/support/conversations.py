"""Real speech in which two readers alternate without a pause."""

import numpy as np
import soundfile

from earmark.audio.samples import SAMPLE_RATE

TURN_SAMPLES = 4 * SAMPLE_RATE
READERS = ("1688", "1998")


def write_conversation(speech_directory, path, readers=READERS):
    """Write two passages with a pause after each, in which each of `readers` speaks for TURN_SAMPLES."""
    clips = []
    for index in range(2):
        for reader in readers:
            source = sorted((speech_directory / "en-librispeech-other/audio").glob(f"{reader}-*"))[index]
            clips.append(soundfile.read(source, frames=TURN_SAMPLES, start=SAMPLE_RATE)[0])
        clips.append(np.zeros(2 * SAMPLE_RATE))
    soundfile.write(path, np.concatenate(clips), SAMPLE_RATE)
    return path
