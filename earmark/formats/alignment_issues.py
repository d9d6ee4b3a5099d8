"""The reasons for which forced alignment sends a segment to review. The values are stored."""

from enum import StrEnum


class AlignmentIssue(StrEnum):
    """Why the text of an aligned segment is not trusted."""

    MISMATCH = "mismatch"  # the speech differs from the text
    MISSING_TEXT = "missing_text"  # the transcript omits this speech
    UNSPOKEN_TEXT = "unspoken_text"  # the text includes a passage that is not in the audio
    UNVERIFIED = "unverified"  # the model cannot check the text
    NOT_ALIGNED = "not_aligned"  # no CTC model was available, so the segment is the whole recording
