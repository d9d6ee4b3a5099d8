// The recording's name and progress, the controls that depend on them, and the screen without a recording.

/** @import { RecordingHeading, RecordingView } from "../types.js" */
/** @import { TranscriptEntry } from "./recording-queue.js" */
import { UNDETERMINED_LANGUAGE } from "../constants.js";
import { createElement, queryParts, refreshOptions, replaceChildren } from "../lib/dom.js";
import { formatTimestamp, joinDetails } from "../lib/format.js";
import { createRecordingLink } from "../lib/navigation.js";

const COPIED_LABEL_DURATION_MS = 2000;

export class HeaderView {
  #parts;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#parts = queryParts(root, {
      startScreen: HTMLElement,
      startMessage: HTMLElement,
      recentRecordings: HTMLElement,
      workspace: HTMLElement,
      name: HTMLElement,
      summary: HTMLElement,
      copyLink: HTMLButtonElement,
      reviewPrompt: HTMLElement,
      reviewLanguage: HTMLSelectElement,
      nextUnreviewed: HTMLButtonElement,
      nextFlagged: HTMLButtonElement,
      nextUnsaved: HTMLButtonElement,
    });
    this.#parts.copyLink.addEventListener("click", () => this.#copyLink());
  }

  get selectedLanguage() {
    return this.#parts.reviewLanguage.value;
  }

  /**
   * @param {string} message
   * @param {RecordingHeading[]} recordings
   */
  showStartScreen(message, recordings) {
    const { startScreen, startMessage, recentRecordings, workspace } = this.#parts;
    workspace.hidden = true;
    startScreen.hidden = false;
    startMessage.textContent = message;
    replaceChildren(
      recentRecordings,
      recordings.map(({ id, name, sample_count }) =>
        createElement(
          "li",
          {},
          createRecordingLink({ recordingId: id }, {}, createElement("bdi", {}, name)),
          createElement("span", { class: "muted" }, ` · ${formatTimestamp(sample_count)}`),
        ),
      ),
    );
  }

  /** On a phone, the page is as tall as the window. */
  scrollIntoView() {
    this.#parts.workspace.scrollIntoView({ block: "nearest" });
  }

  /** @param {RecordingView} view */
  showRecording({ heading, languages, rows, has_running_job: hasRunningJob }) {
    const { startScreen, workspace, name, reviewPrompt, reviewLanguage } = this.#parts;
    startScreen.hidden = true;
    workspace.hidden = false;
    name.textContent = heading.name;
    const lacksLanguage = heading.language === UNDETERMINED_LANGUAGE;
    reviewPrompt.hidden = !(
      rows.some((row) => row.status === "outside") ||
      (lacksLanguage && rows.length === 0)
    );
    workspace.classList.toggle("read-only", !reviewPrompt.hidden);
    workspace.classList.toggle("transcribing", hasRunningJob);
    const options = Object.entries(languages)
      .filter(([code]) => code !== UNDETERMINED_LANGUAGE)
      .map(([code, language]) => [code, language.name]);
    refreshOptions(reviewLanguage, [[UNDETERMINED_LANGUAGE, "Language…"], ...options], heading.language);
  }

  /**
   * @param {RecordingView} view
   * @param {readonly TranscriptEntry[]} entries
   * @param {number} unsavedCount Segments with text that was typed but not submitted.
   */
  renderProgress({ heading, languages, has_running_job: hasRunningJob }, entries, unsavedCount) {
    const { summary, nextUnreviewed, nextFlagged, nextUnsaved } = this.#parts;
    const decidedCount = entries.filter((entry) => entry.isDecided).length;
    const flaggedCount = entries.filter((entry) => entry.reviewState === "flagged").length;
    const isFinished = decidedCount === entries.length;
    const progress = isFinished
      ? "Every segment is reviewed"
      : `${decidedCount.toLocaleString()} of ${entries.length.toLocaleString()} segments reviewed`;
    summary.textContent = joinDetails([
      heading.language !== UNDETERMINED_LANGUAGE && languages[heading.language]?.name,
      entries.length > 0 && progress,
      hasRunningJob && "a model is still running",
    ]);
    nextUnreviewed.hidden = isFinished;
    nextFlagged.hidden = flaggedCount === 0;
    nextFlagged.textContent = `Next flagged (${flaggedCount.toLocaleString()})`;
    nextUnsaved.hidden = unsavedCount === 0;
    nextUnsaved.textContent = `Next unsaved (${unsavedCount.toLocaleString()})`;
  }

  async #copyLink() {
    const { copyLink } = this.#parts;
    try {
      await navigator.clipboard.writeText(location.href);
    } catch {
      prompt("Copy this link:", location.href); // there is no clipboard access over plain HTTP on a LAN
      return;
    }
    copyLink.textContent = "Copied";
    setTimeout(() => copyLink.replaceChildren("Copy link"), COPIED_LABEL_DURATION_MS);
  }
}
