// A button for each of the files that were uploaded together.

/** @import { JobStatus } from "../types.js" */
import { createButton, queryParts, renderIfChanged } from "../lib/dom.js";
import { joinDetails } from "../lib/format.js";
import { loadPreference, savePreference } from "../lib/preferences.js";

export class BatchFiles {
  jobIds = loadPreference("batch") ?? [];
  #container;
  #onSelect;

  /**
   * @param {HTMLElement} root
   * @param {(jobId: string) => void} onSelect
   */
  constructor(root, onSelect) {
    this.#container = queryParts(root, { batchFiles: HTMLElement }).batchFiles;
    this.#onSelect = onSelect;
  }

  /** @param {string[]} jobIds A single job is not a batch. */
  setJobIds(jobIds) {
    this.jobIds = jobIds.length > 1 ? jobIds : [];
    savePreference("batch", this.jobIds);
  }

  /**
   * @param {JobStatus[]} jobs
   * @param {string | null} selectedJobId
   */
  render(jobs, selectedJobId) {
    this.#container.hidden = jobs.length === 0;
    renderIfChanged(
      this.#container,
      jobs.map((job) => job.id),
      () => jobs.map((job) => createButton("", () => this.#onSelect(job.id), { dir: "auto" })),
    );
    for (const [index, button] of this.#container.querySelectorAll("button").entries()) {
      const job = jobs[index];
      button.textContent = joinDetails([job.name, formatJobState(job)]);
      button.ariaPressed = String(job.id === selectedJobId);
    }
  }
}

/** @param {JobStatus} job */
function formatJobState({ state, errors, models }) {
  if (state === "running") return "working";
  if (state === "cancelled") return "cancelled";
  const progresses = Object.values(models);
  const hasEveryModelFailed = progresses.length > 0 && progresses.every((progress) => progress.error);
  return errors.length > 0 || hasEveryModelFailed ? "failed" : "done";
}
