"""Process-wide settings of the Hugging Face Hub client."""

import logging

MAX_ETAG_TIMEOUT_SECONDS = 24 * 3600


def configure_hub() -> None:
    """Apply Earmark's process-wide settings to the Hub client. Repeated calls are harmless."""
    from huggingface_hub import constants

    # The client logs every retry; Earmark reports the outcome in one line.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # Users set a huge timeout to disable it, and httpcore2 2.19 overflows above 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_ETAG_TIMEOUT_SECONDS)
