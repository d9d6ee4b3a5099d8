// The results on the Transcribe tab.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { JobStatus, TranscribeRpc, TranscriptionResults } from "../types.js" */
/** @import { ColumnActions, FormatName } from "./model-column.js" */
import { saveFile } from "../documents/save-file.js";
import { createMountSignal, observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, queryParts, renderIfChanged, setOptions } from "../lib/dom.js";
import { formatDateTime } from "../lib/format.js";
import { formatJobStatus } from "../lib/job-status.js";
import { createRecordingLink, openInReview, openTab, restoreReviewTab } from "../lib/navigation.js";
import { createPoller } from "../lib/polling.js";
import { loadPreference, savePreference } from "../lib/preferences.js";
import { ConnectionError, createRpcClient, ignoreRequestError, RpcError } from "../lib/rpc.js";
import { debounce } from "../lib/timers.js";
import { BatchFiles } from "./batch-files.js";
import { createDownloadButtons } from "./model-column.js";
import { ResultsTable } from "./results-table.js";

const POLL_INTERVAL_MS = 300;
const QUEUED_POLL_INTERVAL_MS = 1000;
const ERROR_POLL_INTERVAL_MS = 3000;
const MIN_INTERVAL_TO_LATENCY_RATIO = 3; // results that are slow to fetch are polled less often
const REFERENCE_DELAY_MS = 300;

/** @param {MountContext<{models?: string[], job_ids?: string[]}>} context */
export function mount({ element, server, props, watch }) {
  const view = new TranscribeView(element, createRpcClient(server), createMountSignal("transcribe"));
  view.selectedModels = props.value.models ?? [];
  // On a slow connection, a job can start before this module has loaded.
  if (props.value.job_ids) view.openBatch(props.value.job_ids);
  else view.openJob(loadPreference("job"));
  watch("value", () => {
    if (props.value.job_ids) view.openBatch(props.value.job_ids);
    else view.previewModels(props.value.models ?? []);
  });
  observeVisibility(element, (isShown) => view.handleVisibilityChange(isShown));
  restoreReviewTab(); // here, because this is the only tab that is built when the page loads
}

class TranscribeView {
  /** @type {string[]} */
  selectedModels = [];
  /** @type {string | null} */
  #jobId = null;
  /** @type {TranscriptionResults | null} */
  #results = null;
  #parts;
  #callRpc;
  #table;
  #batchFiles;
  #startPolling;
  #startListPolling;

  /**
   * @param {HTMLElement} root
   * @param {CallRpc<TranscribeRpc>} callRpc
   * @param {AbortSignal} signal
   */
  constructor(root, callRpc, signal) {
    this.#callRpc = callRpc;
    this.#parts = queryParts(root, {
      jobName: HTMLElement,
      recordingLink: HTMLElement,
      openLibrary: HTMLButtonElement,
      progress: HTMLProgressElement,
      status: HTMLElement,
      cancel: HTMLButtonElement,
      resume: HTMLButtonElement,
      recentJobs: HTMLSelectElement,
      corrections: HTMLElement,
      alert: HTMLElement,
      messages: HTMLElement,
      scoring: HTMLElement,
      reference: HTMLTextAreaElement,
    });
    const { alert, cancel, resume, recentJobs, openLibrary, corrections, reference } = this.#parts;
    /** @type {ColumnActions} */
    const actions = {
      replaceModel: wrapWithErrorDisplay(alert, (model, replacement) => this.#rerunJob(model, replacement)),
      downloadTranscript: wrapWithErrorDisplay(alert, (model, format) => this.#download(model, format)),
      sendToReview: wrapWithErrorDisplay(alert, (model, language) => this.#sendToReview(model, language)),
    };
    const cancelJob = wrapWithErrorDisplay(alert, () => this.#cancelJob());
    const resumeJob = wrapWithErrorDisplay(alert, () => this.#rerunJob());
    this.#table = new ResultsTable(root, callRpc, actions);
    this.#startPolling = createPoller((isStale) => this.#poll(isStale), signal);
    this.#batchFiles = new BatchFiles(root, (jobId) => this.openJob(jobId));
    this.#startListPolling = createPoller((isStale) => this.#pollRecentJobs(isStale), signal);
    openLibrary.addEventListener("click", () => openTab("library"));
    cancel.addEventListener("click", cancelJob);
    resume.addEventListener("click", resumeJob);
    recentJobs.addEventListener("change", () => this.openJob(recentJobs.value || null));
    reference.addEventListener("input", debounce(this.#startPolling, REFERENCE_DELAY_MS));
    corrections.append(...createDownloadButtons(null, actions));
  }

  /** @param {boolean} isShown */
  handleVisibilityChange(isShown) {
    if (isShown) this.#startPolling();
    else this.#table.pausePlayback();
  }

  /**
   * Show a column heading for each of `models`, unless a job's results are displayed.
   * @param {string[]} models
   */
  previewModels(models) {
    this.selectedModels = models;
    if (!this.#jobId) this.#startPolling();
  }

  /** @param {string[]} jobIds The jobs that one click started, one for each file. */
  openBatch(jobIds) {
    this.#batchFiles.setJobIds(jobIds);
    this.openJob(jobIds[0]);
  }

  /** @param {string | null} jobId Null shows the selected models. */
  openJob(jobId) {
    this.#jobId = jobId;
    savePreference("job", jobId);
    this.#parts.alert.textContent = "";
    this.#parts.reference.value = "";
    this.#table.pausePlayback();
    this.#startPolling();
    this.#startListPolling();
  }

  /** @param {() => boolean} isStale */
  async #pollRecentJobs(isStale) {
    const { recentJobs, openLibrary } = this.#parts;
    const params = { batch_job_ids: this.#batchFiles.jobIds };
    const listing = await this.#callRpc("list_transcribe_jobs", params).catch(ignoreRequestError);
    if (!listing) return QUEUED_POLL_INTERVAL_MS;
    if (isStale()) return null;
    const options = listing.recent.map(({ id, name, created_at }) => [
      id,
      `${name} (${formatDateTime(created_at)})`,
    ]);
    if (document.activeElement !== recentJobs) {
      setOptions(recentJobs, [["", "Earlier results…"], ...options], this.#jobId);
    }
    recentJobs.hidden = options.length === 0;
    openLibrary.hidden = options.length === 0 || !listing.has_library;
    this.#batchFiles.render(listing.batch, this.#jobId);
    return listing.batch.some((job) => job.state === "running") ? QUEUED_POLL_INTERVAL_MS : null;
  }

  /** @param {() => boolean} isStale */
  async #poll(isStale) {
    const startTimeMs = performance.now();
    try {
      if (this.#jobId) await this.#loadResults(this.#jobId, isStale);
      else await this.#loadPreview(isStale);
      if (this.#results?.job.state !== "running") return null;
    } catch (error) {
      if (isStale()) return null;
      if (error instanceof RpcError) {
        this.#parts.status.textContent = error.message;
        return this.#jobId ? ERROR_POLL_INTERVAL_MS : null;
      }
      if (!(error instanceof ConnectionError)) throw error;
      this.#parts.status.textContent = `${error.message} Retrying.`;
    }
    const intervalMs = this.#results?.job.queue_position ? QUEUED_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
    return Math.max(intervalMs, MIN_INTERVAL_TO_LATENCY_RATIO * (performance.now() - startTimeMs));
  }

  /** @param {() => boolean} isStale */
  async #loadPreview(isStale) {
    const preview = await this.#callRpc("describe_models", { models: this.selectedModels });
    if (isStale()) return;
    this.#renderSummary(null);
    this.#table.renderPreview(preview);
  }

  /**
   * @param {string} jobId
   * @param {() => boolean} isStale
   */
  async #loadResults(jobId, isStale) {
    const params = { job_id: jobId, reference: this.#parts.reference.value };
    const transcription = await this.#callRpc("get_transcription", params);
    if (isStale()) return;
    if (!transcription) {
      this.openJob(null); // the job has been deleted
      return;
    }
    this.#renderSummary(transcription.results);
    this.#table.renderResults(transcription);
  }

  /** @param {TranscriptionResults | null} results */
  #renderSummary(results) {
    const { jobName, status, progress, cancel, resume, corrections, scoring, messages } = this.#parts;
    const job = results?.job;
    this.#results = results;
    jobName.textContent = job?.name ?? "";
    const recordingId = results?.recording_id;
    renderIfChanged(this.#parts.recordingLink, recordingId, () =>
      recordingId ? createRecordingLink({ recordingId }, {}, "Open the recording page") : null,
    );
    status.textContent = job ? formatStatus(job) : "";
    progress.hidden = job?.state !== "running";
    cancel.hidden = job?.state !== "running";
    resume.hidden = job?.state !== "cancelled" || !results?.recording_id;
    corrections.hidden = !results?.has_corrections;
    scoring.hidden = !results?.spans.length;
    const fractionComplete = results && computeFractionComplete(results);
    if (fractionComplete === null) progress.removeAttribute("value");
    else progress.value = fractionComplete;
    renderIfChanged(messages, [job?.errors, job?.warnings], () => [
      job?.errors.map((message) => createElement("li", { class: "error-message" }, message)),
      job?.warnings.map((message) => createElement("li", {}, message)),
    ]);
  }

  async #cancelJob() {
    if (this.#jobId) await this.#callRpc("cancel_job", { job_id: this.#jobId });
  }

  /**
   * Run the displayed job again. Segments that a model has already transcribed are reused.
   * @param {string} [replacedModel]
   * @param {string} [replacementModel] Used in place of `replacedModel`.
   */
  async #rerunJob(replacedModel, replacementModel) {
    if (!this.#results) return;
    const { job, columns } = this.#results;
    const models = columns.map(({ model }) =>
      model === replacedModel ? (replacementModel ?? model) : model,
    );
    const newJobId = await this.#callRpc("rerun_transcription", { job_id: job.id, models });
    this.#batchFiles.setJobIds(this.#batchFiles.jobIds.map((jobId) => (jobId === job.id ? newJobId : jobId)));
    this.openJob(newJobId);
  }

  /**
   * @param {string | null} model Null downloads the corrections.
   * @param {FormatName} formatName
   */
  async #download(model, formatName) {
    if (!this.#results) return;
    const params = { job_id: this.#results.job.id, model, format_name: formatName };
    const { file_name, text } = await this.#callRpc("download_transcript", params);
    saveFile(file_name, text);
  }

  /**
   * @param {string} model
   * @param {string} language
   */
  async #sendToReview(model, language) {
    // A call with a speaker on each channel has a recording for each.
    const pendingRecordingIds = [];
    for (const recordingId of new Set(this.#results?.span_recording_ids)) {
      const params = { recording_id: recordingId, model, language };
      if ((await this.#callRpc("send_to_review", params)) > 0) pendingRecordingIds.push(recordingId);
    }
    if (pendingRecordingIds.length === 0) {
      throw new Error("All of this recording has been reviewed. Search the Library to open it again.");
    }
    openInReview({ language, recordingId: pendingRecordingIds[0] });
  }
}

/** @param {JobStatus} job */
function formatStatus(job) {
  if (job.state === "running") return formatJobStatus(job);
  return job.state === "cancelled" ? "Cancelled" : "";
}

/**
 * Return the fraction of the cells that have a draft, or null while their number is unknown.
 * @param {TranscriptionResults} results
 */
function computeFractionComplete({ columns }) {
  const cells = columns.filter((column) => !column.progress.error).flatMap((column) => column.cells);
  return cells.length > 0 ? cells.filter(Boolean).length / cells.length : null;
}
