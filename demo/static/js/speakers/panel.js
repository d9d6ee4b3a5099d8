// The speaker panel of a recording: diarization, renaming, merging and undo.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { RpcMethods, SpeakerOverview, SpeakerSummary } from "../types.js" */
/** @import { SpeakerRowState } from "./speaker-row.js" */
import { MAX_SPEAKER_COUNT } from "../constants.js";
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement, KeyedList } from "../lib/dom.js";
import { formatJobStatusWithModels } from "../lib/job-status.js";
import { createPoller } from "../lib/polling.js";
import { ConnectionError, RpcError } from "../lib/rpc.js";
import { observeSpeakerChanges } from "./events.js";
import { SpeakerRow } from "./speaker-row.js";

const POLL_INTERVAL_MS = 1000;

export class SpeakerPanel {
  /** @type {number | null} */
  #recordingId = null;
  /** @type {SpeakerOverview | null} */
  #overview = null;
  #alert = createElement("p", { class: "error-message", role: "alert" });
  #status = createElement("p", { class: "muted", role: "status" });
  #list = createElement("ul");
  /** Keyed by number, which a rename does not change, so that typing in another row is not interrupted. */
  #rows = new KeyedList(
    this.#list,
    (/** @type {SpeakerRowState} */ { speaker }) => `${this.#recordingId}:${speaker.number}`,
    () => new SpeakerRow((speaker, name) => this.#runAction(() => this.#rename(speaker, name))),
  );
  #countInput = createElement("input", {
    type: "number",
    min: 1,
    max: MAX_SPEAKER_COUNT,
    placeholder: "auto",
  });
  #findButton = createElement("button", { type: "submit" }, "Find speakers");
  #cancelButton = createButton("Cancel", () => this.#runAction(() => this.#cancelJob()), { hidden: true });
  #undoButton = createButton("Undo speaker change", () => this.#runAction(() => this.#undoEdit()), {
    hidden: true,
  });
  #form = createElement(
    "form",
    { class: "row" },
    this.#findButton,
    createElement("label", {}, "How many ", this.#countInput),
    this.#cancelButton,
  );
  #callRpc;
  #beforeDiarize;
  #onChange;

  /**
   * @param {object} options
   * @param {CallRpc<RpcMethods>} options.callRpc
   * @param {AbortSignal} options.signal
   * @param {() => unknown} options.beforeDiarize Awaited first, for example to send unsaved edits.
   * @param {() => unknown} options.onChange Called after speakers or segments have changed.
   */
  constructor({ callRpc, signal, beforeDiarize, onChange }) {
    this.#callRpc = callRpc;
    this.#beforeDiarize = beforeDiarize;
    this.#onChange = onChange;
    /** @readonly */
    this.refresh = createPoller((isStale) => this.#poll(isStale), signal);
    /** @readonly */
    this.element = createElement(
      "section",
      { class: "speaker-panel", "aria-label": "Speakers" },
      createElement("h3", {}, "Speakers"),
      [this.#list, this.#undoButton, this.#form, this.#status, this.#alert],
    );
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#runAction(() => this.#startJob());
    });
    observeSpeakerChanges(() => Promise.all([this.refresh(), onChange()]), signal);
  }

  /** @param {number} recordingId */
  load(recordingId) {
    if (recordingId !== this.#recordingId) {
      this.#recordingId = recordingId;
      this.#countInput.value = "";
      this.#alert.textContent = "";
      this.#render({ speakers: [], latest_edit_id: null, job: null, has_channels: false });
    }
    return this.refresh();
  }

  /** @param {() => boolean} isStale */
  async #poll(isStale) {
    if (this.#recordingId === null) return null;
    try {
      const overview = await this.#callRpc("get_speaker_overview", { recording_id: this.#recordingId });
      if (isStale()) return null;
      const wasRunning = this.#overview?.job?.state === "running";
      const isRunning = overview.job?.state === "running";
      this.#render(overview);
      if (wasRunning && !isRunning) this.#onChange();
      return isRunning ? POLL_INTERVAL_MS : null;
    } catch (error) {
      if (error instanceof ConnectionError) return POLL_INTERVAL_MS;
      if (error instanceof RpcError) return null; // the page reports a deleted recording
      throw error;
    }
  }

  /** @param {SpeakerOverview} overview */
  #render(overview) {
    const { speakers, latest_edit_id: editId, job, has_channels: hasChannels } = overview;
    const isRunning = job?.state === "running";
    this.#overview = overview;
    this.#form.hidden = hasChannels;
    this.#findButton.disabled = isRunning;
    this.#cancelButton.hidden = !isRunning;
    this.#undoButton.hidden = editId === null;
    const messages = job ? [...job.failures, ...job.warnings] : [];
    if (job?.state === "cancelled") messages.unshift("Cancelled. Find speakers again to complete it.");
    this.#status.textContent = isRunning ? formatJobStatusWithModels(job) : messages.join(" ");
    this.#rows.render(
      speakers.map((speaker) => ({ speaker, otherSpeakers: speakers.filter((other) => other !== speaker) })),
    );
  }

  /** @param {() => Promise<unknown>} action */
  async #runAction(action) {
    await wrapWithErrorDisplay(this.#alert, action)();
    await Promise.all([this.refresh(), this.#onChange()]);
  }

  async #startJob() {
    if (this.#recordingId === null) return;
    const params = { recording_id: this.#recordingId, num_speakers: this.#countInput.valueAsNumber || null };
    await this.#beforeDiarize();
    await this.#callRpc("start_diarization", params);
  }

  async #cancelJob() {
    const job = this.#overview?.job;
    if (job) await this.#callRpc("cancel_job", { job_id: job.id });
  }

  /**
   * @param {SpeakerSummary} speaker
   * @param {string} name Another speaker's name merges the two.
   */
  async #rename(speaker, name) {
    if (this.#recordingId === null) return;
    await this.#callRpc("rename_speaker", { recording_id: this.#recordingId, speaker: speaker.name, name });
  }

  async #undoEdit() {
    const editId = this.#overview?.latest_edit_id;
    if (editId) await this.#callRpc("undo_speaker_edit", { edit_id: editId });
  }
}
