"""A mock of `spaces` with ZeroGPU's rules: "cuda" maps to the CPU, at startup and in forked calls only."""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

assert "torch" not in sys.modules, "spaces must be imported before torch"

import torch  # noqa: E402


def _replace_cuda_device(value):
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("cpu")
    return value


class _CudaToCpuMode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _types, args=(), kwargs=None):
        cpu_kwargs = {name: _replace_cuda_device(value) for name, value in (kwargs or {}).items()}
        cpu_kwargs.pop("pin_memory", None)  # which needs a CUDA driver
        return function(*map(_replace_cuda_device, args), **cpu_kwargs)


torch.cuda.is_available = lambda: True
_CudaToCpuMode().__enter__()  # applies to this thread only


def gradio_auto_wrap(function):
    """Return `function` unchanged, as the real package does."""
    return function


def GPU(duration):  # noqa: N802 (the real package's name)
    """Run the decorated function in a forked process, and log each call to the file in GPU_CALLS."""

    def decorate_task(task):
        def call_task(*args):
            from gradio.context import LocalContext

            quota_token = LocalContext.request.get().headers["x-ip-token"]
            if quota_token == "spent":
                raise RuntimeError("You have exceeded your GPU quota.")
            with Path(os.environ["GPU_CALLS"]).open("a") as log:
                print(quota_token, duration(*args), file=log)
            parent_connection, child_connection = multiprocessing.Pipe()

            def run_task():
                with _CudaToCpuMode():
                    child_connection.send(task(*args))

            fork = multiprocessing.get_context("fork")
            fork.Process(target=lambda: ThreadPoolExecutor().submit(run_task).result(), daemon=True).start()
            child_connection.close()
            return parent_connection.recv()

        return call_task

    return decorate_task
