"""Greedy decoding of a CTC recognizer's output."""

import numpy as np

from earmark.decoding.ctc import decode_ctc


def test_ctc_keeps_doubled_letters():
    log_probs = np.log(np.eye(4, dtype=np.float32)[[1, 1, 2, 0, 2, 2, 3, 1]] + 1e-9)
    assert decode_ctc(log_probs, ["", "a", "l", " "], 8000).text == "all a"
