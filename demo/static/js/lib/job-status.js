// Messages for the status of an import or transcription job.

/** @import { JobStatus, ModelProgress, ReadingProgress } from "../types.js" */
import { formatDownloadProgress, formatTimestamp } from "./format.js";

/**
 * Return what a model is doing, or "" if it has not started, has finished or has failed.
 * @param {ModelProgress} progress
 * @returns {string}
 */
export function formatModelProgress({ stage, completed, total }) {
  switch (stage) {
    case "idle":
      return "";
    case "downloading":
      return `Downloading: ${formatDownloadProgress(completed, total)}`;
    case "queued":
      return "Queued";
    case "loading":
      return "Loading";
    case "calibrating":
      return "Calibrating";
    case "transcribing":
      return `${completed.toLocaleString()} of ${total.toLocaleString()} segments`;
  }
}

/** @param {ReadingProgress} reading */
function formatReadingProgress({ file_number, file_count, decoded_samples }) {
  const subject = file_count === 1 ? "the audio" : `file ${file_number} of ${file_count}`;
  return `Reading ${subject}: ${formatTimestamp(decoded_samples)}`;
}

/**
 * Return why a running job is waiting, or "" if it is not.
 * @param {JobStatus} job
 */
function formatWaitReason({ queue_position, blocking_error }) {
  if (queue_position > 0) return `Queue position: ${queue_position}`;
  return blocking_error ? `${blocking_error} The job continues once that is fixed.` : "";
}

/**
 * @param {JobStatus} job
 * @returns {string}
 */
function formatStage({ stage, reading, diarization_percent }) {
  switch (stage) {
    case "starting":
      return "Starting";
    case "reading":
      return reading ? formatReadingProgress(reading) : "Reading";
    case "diarizing":
      return `Finding speakers: ${diarization_percent}%`;
    case "assigning_splits":
      return "Assigning to train, dev and test";
    case "replicating":
      return "Uploading to the bucket";
    case "transcribing":
      return "Transcribing";
  }
}

/**
 * Return the status of a running job, without the progress of each model.
 * @param {JobStatus} job
 */
export function formatJobStatus(job) {
  return formatWaitReason(job) || formatStage(job);
}

/**
 * Return the status of a running job, with the progress of each model that is working.
 * @param {JobStatus} job
 */
export function formatJobStatusWithModels(job) {
  const modelStatuses = Object.entries(job.models)
    .filter(([, progress]) => progress.stage !== "idle")
    .map(([model, progress]) => `${model}: ${formatModelProgress(progress)}`);
  return formatWaitReason(job) || modelStatuses.join("; ") || formatStage(job);
}
