"""One optimizer step: micro-batches that fit in memory, one all-reduce, clipping and AdamW."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor

from earmark.audio.samples import to_samples
from earmark.errors import EarmarkError, summarize_error
from earmark.kernels.device import get_cpu_features
from earmark.utils.console import print_message
from finetune.config import TrainingOptions
from finetune.recipes.base import Recipe
from finetune.training.batching import Batch

DEFAULT_MICRO_BATCH_SAMPLES = to_samples(45)  # on a CPU, and on a GPU until its memory has been measured
GRADIENT_ALIGNMENT = 64  # elements; fused kernels use vector loads only on aligned tensors


def create_accelerator(options: TrainingOptions, log_directory: Path | None = None) -> Accelerator:
    """Select this process's device, and the fastest precision unless `options` names one."""
    is_gpu = torch.cuda.is_available()
    precision = options.precision
    if precision == "auto" and is_gpu:
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif precision == "auto":
        precision = "bf16" if get_cpu_features().has_bf16 else "float32"
    elif precision == "fp16" and not is_gpu:
        raise EarmarkError('precision = "fp16" needs a GPU. Use "bf16", "float32" or "auto".')
    accelerator = Accelerator(
        mixed_precision="no" if precision == "float32" else precision,
        cpu=not is_gpu,
        log_with=options.tracker,
        project_dir=log_directory,
    )
    if options.tracker and not accelerator.log_with:
        raise EarmarkError(
            f"Logging to {options.tracker} needs its package.", cli_hint=f"Run pip install {options.tracker}"
        )
    return accelerator


class TrainingStep:
    """Updates a recipe's parameters from one batch. Results stay on the device, so the CPU does not wait.

    All gradients are views of one buffer, which the ranks sum in one all-reduce. DDP would overlap that
    with the backward pass, but it deadlocks when one rank retries after running out of memory.
    """

    def __init__(self, recipe: Recipe, options: TrainingOptions, accelerator: Accelerator) -> None:
        self.recipe, self.options, self.accelerator = recipe, options, accelerator
        self.max_micro_batch_samples = DEFAULT_MICRO_BATCH_SAMPLES
        self.groups = recipe.get_parameter_groups()
        optimized = {id(parameter) for group in self.groups for parameter in group.parameters}
        self.parameters: dict[str, Tensor] = {
            name: parameter for name, parameter in recipe.named_parameters() if id(parameter) in optimized
        }
        self.gradients = _allocate_gradients(list(self.parameters.values()))
        optimizer = torch.optim.AdamW(
            [{"params": group.parameters} for group in self.groups],
            betas=options.adam_betas,
            weight_decay=options.weight_decay,
            fused=True,
        )
        self.optimizer = accelerator.prepare(optimizer)
        if accelerator.scaler:  # it initializes at its first loss, and a rank may get no clip of a step
            accelerator.scaler.scale(torch.zeros((), device=accelerator.device))

    def run_step(self, batch: Batch, head_learning_rate: float, body_learning_rate: float) -> Tensor:
        """Return the loss per token, which is NaN if the gradient was not finite and has been discarded."""
        loss = self.accumulate_gradients(batch)
        if self.accelerator.num_processes > 1:
            torch.distributed.all_reduce(self.gradients)
            torch.distributed.all_reduce(loss)
        self.accelerator.unscale_gradients(self.optimizer)
        norm = self.gradients.dot(self.gradients).sqrt() if self.gradients.is_cpu else self.gradients.norm()
        is_finite = norm.isfinite()
        scale = torch.where(is_finite, (self.options.max_grad_norm / norm).clamp(max=1), 0)
        self.gradients.mul_(scale).nan_to_num_(0, 0, 0)
        for group, settings in zip(self.groups, self.optimizer.param_groups, strict=True):
            settings["lr"] = group.lr_multiplier * (
                head_learning_rate if group.is_head else body_learning_rate
            )
        self.optimizer.step()
        self.gradients.zero_()
        # With fp16, an overflow is routine: the gradient scaler skips the step and lowers its scale.
        return loss if self.accelerator.scaler else loss.where(is_finite, math.nan)

    def accumulate_gradients(self, batch: Batch) -> Tensor:
        """Add the gradient of `batch`, in micro-batches that fit in memory, and return its loss."""
        if not self.recipe.training:
            self.recipe.train()
        row_samples = max(1, batch.waveforms.shape[1])
        while True:
            max_rows = max(1, self.max_micro_batch_samples // row_samples)
            micro_batch_count = max(1, math.ceil(len(batch) / max_rows))
            row_count = max(1, math.ceil(len(batch) / micro_batch_count))
            try:
                return self._backpropagate_batch(batch, row_count)
            except RuntimeError as error:
                if self.recipe.cuda_graphs:
                    print_message(f"Training continues without CUDA graphs: {summarize_error(error)}")
                elif not should_reduce_batch_size(error):
                    raise
            if self.recipe.cuda_graphs:  # an error that they did not cause recurs without them
                self.recipe.cuda_graphs = None
            elif row_count > 1:
                self.max_micro_batch_samples = row_count // 2 * row_samples
                print_message(
                    f"Out of memory, so gradients are accumulated {row_count // 2} clips at a time."
                )
            else:
                raise EarmarkError("There is too little memory to train on one clip. Use a smaller model.")
            self.gradients.zero_()
            clear_device_cache(garbage_collection=True)

    def _backpropagate_batch(self, batch: Batch, row_count: int) -> Tensor:
        total_loss = torch.zeros((), device=self.accelerator.device)
        for start in range(0, len(batch), row_count):
            with self.accelerator.autocast():
                loss = self.recipe(batch.select_rows(start, start + row_count)) / batch.step_token_count
            self.accelerator.backward(loss)
            total_loss += loss.detach()
            del loss  # a live autograd graph would tie the next CUDA graph capture to this stream
        return total_loss

    def average_over_ranks(self, value: float) -> float:
        """Return the mean of `value` over the ranks, so that all of them decide alike."""
        if self.accelerator.num_processes == 1:
            return value
        return float(
            self.accelerator.reduce(torch.tensor(float(value), device=self.accelerator.device), "mean")
        )


def _allocate_gradients(parameters: Sequence[Tensor]) -> Tensor:
    sizes = [
        GRADIENT_ALIGNMENT * math.ceil(parameter.numel() / GRADIENT_ALIGNMENT) for parameter in parameters
    ]
    buffer = parameters[0].new_zeros(sum(sizes))
    for parameter, region in zip(parameters, buffer.split(sizes), strict=True):
        parameter.grad = region[: parameter.numel()].view_as(parameter)
    return buffer
