"""The files that the server and a Hugging Face Job exchange through the run's bucket."""

from pydantic import BaseModel

# In the bucket. The Job mounts INPUT_PREFIX read-only, and uploads its output with the Hub client, because a
# write to a mounted bucket returns before its upload.
INPUT_PREFIX = "input"
OUTPUT_PREFIX = "output"
MODEL_PREFIX = f"{OUTPUT_PREFIX}/model"
# Under INPUT_PREFIX.
ARCHIVE_FILE_NAME = "job.zip"
BASE_MODEL_DIRECTORY_NAME = "base"  # only for a base model that is not on the Hub
# In the archive, beside the source packages and the catalog. It is extracted to the Job's data directory.
SETTINGS_FILE_NAME = "job.json"
REQUIREMENTS_FILE_NAME = "requirements.txt"
DATASET_DIRECTORY_NAME = "export"

MIN_POLL_INTERVAL_SECONDS = 1.0
MAX_POLL_INTERVAL_SECONDS = 20.0  # both sides together make about 100 of the Hub's 1,000 calls per 5 minutes
ELAPSED_TIME_PER_POLL_INTERVAL = 10


class JobSettings(BaseModel):
    """What a Job trains, and where it uploads the result."""

    bucket_name: str
    base_model: str
    training_minutes: float


def compute_poll_interval(elapsed_seconds: float) -> float:
    """Return the seconds until the next progress transfer. It is short at first, when most failures occur."""
    interval_seconds = elapsed_seconds / ELAPSED_TIME_PER_POLL_INTERVAL
    return min(max(interval_seconds, MIN_POLL_INTERVAL_SECONDS), MAX_POLL_INTERVAL_SECONDS)
