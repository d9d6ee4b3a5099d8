// The list of import jobs.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { ImportsRpc, JobStatus } from "../types.js" */
import { createMountSignal, isVisible, observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement, KeyedList, queryParts, renderIfChanged } from "../lib/dom.js";
import { formatCount, formatDateTime } from "../lib/format.js";
import { formatJobStatusWithModels } from "../lib/job-status.js";
import { createRecordingLink } from "../lib/navigation.js";
import { createPoller } from "../lib/polling.js";
import { createRpcClient, ignoreRequestError } from "../lib/rpc.js";

const POLL_INTERVAL_MS = 700;
const MAX_MESSAGES_PER_JOB = 200;

/** @param {MountContext} context */
export function mount({ element, server, watch }) {
  /** @type {CallRpc<ImportsRpc>} */
  const callRpc = createRpcClient(server);
  const parts = queryParts(element, { alert: HTMLElement, jobs: HTMLElement });
  const cancelJob = wrapWithErrorDisplay(parts.alert, (/** @type {string} */ jobId) =>
    callRpc("cancel_job", { job_id: jobId }),
  );
  const jobList = new KeyedList(
    parts.jobs,
    (/** @type {JobStatus} */ job) => job.id,
    () => createJobView(cancelJob),
  );
  const startPolling = createPoller(async (isStale) => {
    const jobs = await callRpc("list_import_jobs", {}).catch(ignoreRequestError);
    if (jobs && !isStale()) jobList.render(jobs);
    const mayChange = !jobs || jobs.some((job) => job.state === "running");
    return mayChange && isVisible(element) ? POLL_INTERVAL_MS : null;
  }, createMountSignal("imports"));

  watch("value", startPolling);
  observeVisibility(element, (isShown) => {
    if (isShown) startPolling();
  });
}

/** @param {(jobId: string) => void} cancelJob */
function createJobView(cancelJob) {
  const element = createElement("li");
  const status = createElement("span", { role: "status" });
  return {
    element,
    /** @param {JobStatus} job */
    render(job) {
      const isRunning = job.state === "running";
      status.textContent = formatStatus(job);
      const recordingId = job.imported_recording_id;
      renderIfChanged(element, [job.state, job.failures.length, job.warnings.length, recordingId], () => [
        createElement(
          "div",
          { class: "row" },
          // The name may be a right-to-left file name followed by "and 1 more".
          createElement("bdi", { class: "name", dir: "ltr" }, job.name),
          createElement("span", { class: "muted" }, formatDateTime(job.created_at)),
          recordingId !== null && createRecordingLink({ recordingId }, {}, "Open the recording page"),
        ),
        createElement(
          "div",
          { class: "row" },
          isRunning && createElement("progress", { "aria-label": "Importing" }),
          status,
          isRunning && createButton("Cancel", () => cancelJob(job.id)),
        ),
        createMessageList(job),
      ]);
    },
  };
}

/** @param {JobStatus} job */
function createMessageList({ failures, warnings }) {
  const messages = [...failures, ...warnings];
  const items = messages
    .slice(0, MAX_MESSAGES_PER_JOB)
    .map((message, index) =>
      createElement("li", { class: index < failures.length && "error-message" }, message),
    );
  const omittedCount = messages.length - items.length;
  return [createElement("ul", {}, items), omittedCount > 0 && `and ${omittedCount} more`];
}

/** @param {JobStatus} job */
function formatStatus(job) {
  if (job.state === "running") return formatJobStatusWithModels(job);
  const outcomes = {
    done: "Done",
    cancelled: "Cancelled",
    failed: `Ended with ${formatCount(job.failures.length, "error")}`,
  };
  const counts = {
    Changed: job.changed_segment_count,
    Unchanged: job.unchanged_segment_count,
    "Rows or files skipped": job.skipped_count,
  };
  const sentences = Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([label, count]) => `${label}: ${count.toLocaleString()}.`);
  const added = `Added ${formatCount(job.added_segment_count, "segment")}.`;
  return [`${outcomes[job.state]}.`, added, ...sentences].join(" ");
}
