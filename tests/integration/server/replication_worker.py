"""A process for crash tests. It writes until it is killed, and prints each write that is replicated."""

import uuid

from annotate.workspace import Workspace
from earmark.settings import Settings
from storage.replication import replicator, request_budget
from storage.tables import Promotion
from tests.support.factories import import_files, list_segments, submit_review, write_clip_dataset


def write_recording_and_model(workspace, name):
    """Add a recording whose corrected text is `name`, and promote a model directory of that name."""
    directory = workspace.directory / name
    import_files(workspace, write_clip_dataset(directory, ["draft"], int(name[:6], 16), language="en"))
    submit_review(workspace, list_segments(workspace)[-1].id, name)
    (directory / "earmark.json").write_text(name)
    workspace.models_directory.mkdir(exist_ok=True)
    directory.rename(workspace.models_directory / name)
    with workspace.database.write() as session:
        session.add(Promotion(language="fr", model=name, previous_model=""))


def main():
    replicator.MIN_UPLOAD_INTERVAL_SECONDS = 0
    request_budget.REQUESTS_PER_SECOND = 1000
    replicator.SNAPSHOT_INTERVAL_UPLOADS = 4
    settings = Settings()
    workspace = Workspace(settings, bucket_name=settings.bucket)
    while True:
        name = uuid.uuid4().hex
        write_recording_and_model(workspace, name)
        workspace.wait_for_replication()
        print(name, flush=True)


if __name__ == "__main__":
    main()
