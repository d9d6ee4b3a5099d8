// Rendering the state of the session: the save status, the counts, conflicts, and why the queue is empty.

/** @import { Child } from "../lib/dom.js" */
/** @import { ConflictedRecord } from "../sync/outbox.js" */
/** @import { QueueCounts, QueueFilter } from "./segment-queue.js" */
/** @import { ReviewSession } from "./session.js" */
import { LEASE_DURATION_SECONDS } from "../constants.js";
import { getErrorMessage, wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement, queryParts, renderIfChanged, setOptions } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { createRecordingLink, openTab } from "../lib/navigation.js";
import { SaveStatusView } from "./save-status-view.js";

const FIRST_STRONG_ISOLATE = "\u2068";
const POP_DIRECTIONAL_ISOLATE = "\u2069";

/** @typedef {{message: string, createControls?: () => Child}} EmptyState */

export class StatusView {
  #parts;
  #session;
  #saveStatusView;

  /**
   * @param {HTMLElement} root
   * @param {ReviewSession} session
   * @param {(record: ConflictedRecord, resolution: "local" | "server") => void} onResolveConflict
   */
  constructor(root, session, onResolveConflict) {
    this.#session = session;
    this.#saveStatusView = new SaveStatusView(root, session, onResolveConflict);
    this.#parts = queryParts(root, {
      counts: HTMLElement,
      sentBack: HTMLElement,
      recordingScope: HTMLElement,
      progress: HTMLProgressElement,
      emptyState: HTMLElement,
      alert: HTMLElement,
    });
  }

  render() {
    this.#saveStatusView.render();
    this.#renderCounts();
    this.#renderRecordingScope();
    this.#renderEmptyState();
  }

  #renderCounts() {
    const { counts } = this.#session.queue;
    this.#parts.sentBack.hidden = !counts?.sent_back_count;
    this.#parts.sentBack.textContent = `${counts?.sent_back_count ?? 0} sent back to you`;
    if (!counts) {
      this.#parts.counts.textContent = "";
      this.#parts.progress.value = 0;
      return;
    }
    const { completed_count: completedCount, remaining_count: remainingCount } = counts;
    const totalCount = completedCount + remainingCount + counts.awaiting_draft_count;
    this.#parts.counts.textContent = `${completedCount.toLocaleString()} done, ${remainingCount.toLocaleString()} left`;
    this.#parts.progress.value = completedCount / Math.max(1, totalCount);
  }

  #renderRecordingScope() {
    const { queue } = this.#session;
    const recording = queue.isRecordingFinished ? null : queue.counts?.recording;
    this.#parts.recordingScope.hidden = !recording;
    if (!recording) return;
    const { name, remaining_count, awaiting_draft_count } = recording;
    const segments = formatCount(remaining_count + awaiting_draft_count, "segment");
    renderIfChanged(this.#parts.recordingScope, [name, segments], () => [
      createElement("span", {}, "Working through ", createElement("bdi", {}, name), `: ${segments} left.`),
      createButton("Review all recordings", () => queue.restart(queue.filter)),
    ]);
  }

  #renderEmptyState() {
    const hasOpenSegment = this.#session.queue.current !== undefined;
    const { message, createControls } = hasOpenSegment ? { message: "" } : this.#getEmptyState();
    this.#parts.emptyState.hidden = hasOpenSegment;
    renderIfChanged(this.#parts.emptyState, [message, this.#session.queue.filter], () => [
      createElement("p", {}, message),
      createControls?.(),
    ]);
  }

  /** @returns {EmptyState} */
  #getEmptyState() {
    const { queue, outbox, role, hasStarted } = this.#session;
    if (queue.lastError) return { message: `${getErrorMessage(queue.lastError)} Retrying.` };
    if (hasStarted && !queue.filter) {
      const importHint = role === "admin" ? ", or import some audio" : "";
      return { message: `Nothing is in review yet. Send a transcript here from Transcribe${importHint}.` };
    }
    if (!queue.filter || !queue.counts || outbox.pendingRecords.length > 0) return { message: "Loading…" };
    const { recording } = queue.counts;
    if (recording && queue.isRecordingFinished)
      return this.#announceRecordingEnd(recording.name, queue.counts);
    return this.#explainEmptyQueue(queue.filter, { ...queue.counts, ...recording });
  }

  /**
   * @param {string} name
   * @param {QueueCounts} counts
   * @returns {EmptyState}
   */
  #announceRecordingEnd(name, { remaining_count, awaiting_draft_count }) {
    const { queue } = this.#session;
    const announcement = `You have reached the end of ${FIRST_STRONG_ISOLATE}${name}${POP_DIRECTIONAL_ISOLATE}.`;
    const otherCount = remaining_count + awaiting_draft_count;
    if (otherCount === 0) return this.#announceCompletion(`${announcement} All done.`);
    return {
      message: `${announcement} Other recordings have ${formatCount(otherCount, "segment")} left.`,
      createControls: () => [
        createButton("Continue with them", () => queue.restart(queue.filter), { class: "primary" }),
        this.#createDownloadLink(),
      ],
    };
  }

  /**
   * @param {string} message
   * @returns {EmptyState}
   */
  #announceCompletion(message) {
    const isAdmin = this.#session.role === "admin";
    const nextStep = isAdmin ? " Train on the corrections in the Training tab, or export them." : "";
    return { message: message + nextStep, createControls: () => this.#createDownloadLink() };
  }

  #createDownloadLink() {
    const { queue, role } = this.#session;
    const label = "Download your corrections";
    const recordingId = queue.recordingId ?? queue.previous?.segment.recording_id;
    if (recordingId) return createRecordingLink({ recordingId }, {}, label);
    return role === "visitor" && createButton(label, () => openTab("transcribe"));
  }

  /**
   * @param {QueueFilter} filter
   * @param {QueueCounts} counts
   * @returns {EmptyState}
   */
  #explainEmptyQueue(filter, counts) {
    const { remaining_count, awaiting_draft_count, leased_elsewhere_count, others_sent_back_count } = counts;
    const { queue } = this.#session;
    const { recordingId } = queue;
    if (queue.skippedCount > 0 && remaining_count > 0) {
      return {
        message: `You skipped ${formatCount(queue.skippedCount, "segment")}.`,
        createControls: () => createButton("Review them now", () => queue.restart(filter, { recordingId })),
      };
    }
    if (leased_elsewhere_count > 0 && remaining_count > 0) {
      const segments = formatCount(leased_elsewhere_count, "segment");
      const timeout = formatCount(LEASE_DURATION_SECONDS / 60, "idle minute");
      return {
        message: `Nothing is available: ${segments} open in other tabs or with other reviewers. They are released after ${timeout}.`,
      };
    }
    if (filter.second_pass && remaining_count > 0) {
      return { message: "The rest are your own corrections. Another reviewer has to check them." };
    }
    if (filter.second_pass) return { message: "Nothing awaits a second pass." };
    if (awaiting_draft_count > 0) {
      const segments = formatCount(awaiting_draft_count, "segment");
      return {
        message: `${segments} without a draft so far. If no job is making them (see Import & export):`,
        createControls: () => this.#createDraftingControls(filter.language),
      };
    }
    if (remaining_count > 0 && others_sent_back_count > 0) {
      return {
        message: `The rest is sent back to other reviewers: ${formatCount(others_sent_back_count, "segment")}.`,
        createControls: () =>
          createButton("Correct them myself", () => queue.restart(filter, { includeOthersSentBack: true })),
      };
    }
    return remaining_count > 0 ? { message: "Loading…" } : this.#announceCompletion("All done.");
  }

  /** @param {string} language */
  #createDraftingControls(language) {
    const models = this.#session.getLanguage(language)?.draft_models ?? [];
    const select = createElement("select", { "aria-label": "Model" });
    setOptions(
      select,
      models.map((model) => [model, model]),
    );
    const draftSegments = wrapWithErrorDisplay(
      this.#parts.alert,
      async (/** @type {string | null} */ model) => {
        await this.#session.callRpc("draft_waiting_segments", { language, model });
        await this.#session.queue.refill();
      },
    );
    return [
      select,
      createButton("Draft with this model", () => draftSegments(select.value)),
      createButton("Type without drafts", () => draftSegments(null)),
    ];
  }
}
