from threading import Barrier

import numpy as np
import pytest
import torch

from earmark.kernels.parallel import map_over_cores


@pytest.mark.parametrize(("thread_count", "clip_count", "worker_count"), [(2, 4, 2), (4, 2, 2), (4, 4, 4)])
def test_clips_run_concurrently_and_results_keep_their_order(
    set_torch_thread_count, thread_count, clip_count, worker_count
):
    set_torch_thread_count(thread_count)
    all_workers_busy = Barrier(worker_count, timeout=20)

    def describe_call(clips):
        all_workers_busy.wait()
        return [(len(clip), torch.get_num_threads(), torch.is_inference_mode_enabled()) for clip in clips]

    clips = [np.zeros(sample_count, np.float32) for sample_count in range(clip_count)]
    expected = [(len(clip), thread_count // worker_count, True) for clip in clips]
    assert map_over_cores(describe_call, clips, torch.device("cpu")) == expected
    assert torch.get_num_threads() == thread_count
