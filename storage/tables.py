"""The tables. Positions in audio are whole samples; moments are seconds since 1970."""

import time
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import JSON, ForeignKey, Index, String, UniqueConstraint, column, table
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

# Browsers hold ids while they are away, so a deleted row's id must never be given out again.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class Status(StrEnum):
    OUTSIDE = "outside"  # transcribed, but not sent to review
    WAITING = "waiting"  # for its draft
    NEW = "new"
    CORRECTED = "corrected"
    APPROVED = "approved"  # by a second reviewer
    NO_SPEECH = "no_speech"
    OVERLAP = "overlap"
    OTHER_LANGUAGE = "other_language"
    UNSURE = "unsure"
    RETIRED = "retired"  # replaced by a split, a merge or a moved edge


REVIEWED = (Status.CORRECTED, Status.APPROVED)
FLAGS = (Status.NO_SPEECH, Status.OVERLAP, Status.OTHER_LANGUAGE, Status.UNSURE)
DECIDED = REVIEWED + FLAGS


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {list[Any]: JSON, dict[str, Any]: JSON, Status: String}


class Recording(Base):
    __tablename__ = "recordings"
    __table_args__ = (Index("recordings_by_language", "language"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    file: Mapped[str]  # generated
    name: Mapped[str]  # the user's, for display only
    digest: Mapped[str] = mapped_column(unique=True)
    samples: Mapped[int]
    language: Mapped[str]
    speaker: Mapped[str | None]
    models: Mapped[list[Any]] = mapped_column(default=list)  # picked for it, the preferred one first
    created_at: Mapped[float] = mapped_column(default=time.time)


class Segment(Base):
    """A stretch of a recording. From `status` down, the columns repeat its newest revision or its draft."""

    __tablename__ = "segments"
    __table_args__ = (
        Index("segments_in_recording", "recording_id", "start", "status"),
        Index("segments_by_rank", "language", "status", "split", "rank", "corrected_by"),
        Index("segments_by_age", "language", "status", "split"),
        Index("segments_by_key", "key"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    recording_id: Mapped[int] = mapped_column(ForeignKey("recordings.id", ondelete="CASCADE"))
    key: Mapped[str]  # its id in exports
    start: Mapped[int]
    end: Mapped[int]
    language: Mapped[str]
    speaker: Mapped[str | None]
    split: Mapped[str | None]  # given once, when it enters review
    ancestors: Mapped[list[Any]] = mapped_column(default=list)  # ids of the retired segments it came from
    status: Mapped[Status] = mapped_column(default=Status.OUTSIDE)
    text: Mapped[str] = mapped_column(default="")
    search: Mapped[str] = mapped_column(default="")  # the text's scoring form
    version: Mapped[str | None]  # the newest revision's token
    corrected_by: Mapped[str | None]
    rank: Mapped[float] = mapped_column(default=0.0)  # usefulness in train, chance in dev and test

    recording: Mapped[Recording] = relationship()
    drafts: Mapped[list["Draft"]] = relationship(order_by="Draft.id", passive_deletes=True)


# A full-text index of Segment.search, kept by triggers. Its namesake column takes queries and commands.
TRIGRAMS = table("trigrams", column("rowid"), column("trigrams"))


class Draft(Base):
    __tablename__ = "drafts"
    __table_args__ = (UniqueConstraint("segment_id", "model", "language", name="one_draft"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    segment_id: Mapped[int] = mapped_column(ForeignKey("segments.id", ondelete="CASCADE"))
    model: Mapped[str]
    language: Mapped[str]  # what the model was told that it was hearing
    model_languages: Mapped[list[Any]]
    text: Mapped[str]
    words: Mapped[list[Any]]  # [text, start, end, confidence], in samples from the start of the recording
    looping: Mapped[bool] = mapped_column(default=False)


class Revision(Base):
    __tablename__ = "revisions"

    id: Mapped[int] = mapped_column(primary_key=True)
    segment_id: Mapped[int] = mapped_column(ForeignKey("segments.id", ondelete="CASCADE"), index=True)
    token: Mapped[str] = mapped_column(unique=True)  # made by the sender, so a repeated save counts once
    action: Mapped[str]
    reviewer: Mapped[str]
    text: Mapped[str]
    status: Mapped[Status]
    text_before: Mapped[str]
    status_before: Mapped[Status]
    seconds: Mapped[float] = mapped_column(default=0.0)  # spent on it
    note: Mapped[str] = mapped_column(default="")
    batch: Mapped[str | None] = mapped_column(index=True)  # shared by one find-and-replace
    # How far the text is from the draft of `model`, or in the second pass from the first reviewer's.
    model: Mapped[str | None]
    edits: Mapped[int | None]
    length: Mapped[int | None]
    created_at: Mapped[float] = mapped_column(default=time.time)


class Lease(Base):
    __tablename__ = "leases"

    segment_id: Mapped[int] = mapped_column(ForeignKey("segments.id", ondelete="CASCADE"), primary_key=True)
    holder: Mapped[str]  # one browser tab
    until: Mapped[float]


class Tally(Base):
    """Totals of the segments, kept by triggers so that no page has to count them."""

    __tablename__ = "tallies"

    language: Mapped[str] = mapped_column(primary_key=True)
    split: Mapped[str] = mapped_column(primary_key=True)  # empty until given
    status: Mapped[Status] = mapped_column(primary_key=True)
    segments: Mapped[int]
    samples: Mapped[int]


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    order: Mapped[dict[str, Any]]  # what was asked for
    state: Mapped[str] = mapped_column(default="running")  # then done, failed or cancelled
    progress: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # Set for a single upload, whose result the Transcribe page shows.
    recording_id: Mapped[int | None] = mapped_column(ForeignKey("recordings.id", ondelete="CASCADE"))
    created_at: Mapped[float] = mapped_column(default=time.time)


class Run(Base):
    """A fine-tune that was started from the page, or brought to it. Its files tell how far it is."""

    __tablename__ = "runs"

    name: Mapped[str] = mapped_column(primary_key=True)  # of its model's folder
    language: Mapped[str]
    parent: Mapped[str]
    minutes: Mapped[float | None]
    from_text: Mapped[bool] = mapped_column(default=False, server_default="0")  # adapted, not fine-tuned
    stopped: Mapped[str | None]  # why, where its log cannot say
    process: Mapped[list[Any]] = mapped_column(default=list)  # the id and start time of whichever has it
    created_at: Mapped[float] = mapped_column(default=time.time)


class Promotion(Base):
    """A language's newest promotion that is not undone names the model that drafts it."""

    __tablename__ = "promotions"

    id: Mapped[int] = mapped_column(primary_key=True)
    language: Mapped[str]
    model: Mapped[str]
    previous: Mapped[str]
    undone: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float] = mapped_column(default=time.time)


class Account(Base):
    __tablename__ = "accounts"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]
    admin: Mapped[bool]


class Identity(Base):
    """One random row, by which a backup knows the data that it is of."""

    __tablename__ = "identity"

    id: Mapped[str] = mapped_column(primary_key=True)
