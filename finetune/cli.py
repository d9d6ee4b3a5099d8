"""The two commands that `earmark` and `python -m finetune` share. They import torch only when they run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from earmark.utils.exit_causes import record_failure

OutputDirectory = Annotated[Path, Option("--out", help="A new directory for the model and its report.")]


@record_failure()
def finetune_command(
    dataset_directories: Annotated[
        list[Path], Argument(metavar="DIR...", help="Directories written by `earmark export`.")
    ],
    model: Annotated[str, Option(help="The base model: a catalog name, a Hub id, or a file or directory.")],
    output_directory: OutputDirectory,
    config: Annotated[
        str | None, Option(metavar="FILE", help="A TOML file of hyperparameters, or uzbek, khmer or sorani.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Only list unusable rows, and estimate the cost.")] = False,
    minutes: Annotated[
        float | None, Option(help="Time limit, or inf. Default: 60 on a CPU, unless --epochs is given.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Default: until dev stops improving.")] = None,
    learning_rate: Annotated[float | None, Option(help="Peak learning rate. Default: by family.")] = None,
    batch_seconds: Annotated[float | None, Option(help="Batch duration. Default: by dataset size.")] = None,
    warmup: Annotated[float | None, Option(help="Warm-up, as a fraction of --epochs. Default: 0.1.")] = None,
    patience: Annotated[
        int | None, Option(help="Validations without improvement before early stopping. Default: 8.")
    ] = None,
    augment: Annotated[
        bool | None, Option("--augment/--no-augment", help="Data augmentation and masking. Default: on.")
    ] = None,
    token: Annotated[str | None, Option(help="Whisper's language token. Default: selected on dev.")] = None,
    tracker: Annotated[str | None, Option(help="Log metrics to tensorboard or trackio.")] = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
) -> None:
    """Fine-tune a model, and compare it with its base model on test. Run it again to resume."""
    from finetune.config import load_options

    options = load_options(
        config,
        minutes=minutes,
        epochs=epochs,
        learning_rate=learning_rate,
        batch_seconds=batch_seconds,
        warmup=warmup,
        patience=patience,
        augment=augment,
        token=token,
        tracker=tracker,
        seed=seed,
    )

    from finetune.pipeline import run_finetuning

    run_finetuning(dataset_directories, model, output_directory.absolute(), options, check_only=check)


@record_failure()
def adapt_command(
    dataset_directory: Annotated[
        Path, Argument(metavar="DIR", help="A directory written by `earmark export`.")
    ],
    model: Annotated[str, Option(help="The base model: a CTC model, or a fine-tune of one.")],
    output_directory: OutputDirectory,
    text: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Additional text; may be repeated. Or one ARPA file.")
    ] = None,
) -> None:
    """Add an n-gram language model to a CTC model, and compare it with its base model on test."""
    from finetune.adapt.pipeline import run_lm_adaptation

    run_lm_adaptation(dataset_directory, model, output_directory.absolute(), text or [])
