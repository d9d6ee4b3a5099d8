// The recording page: which recording it shows, keeping that up to date, and the controls around the editor.

/** @import { RecordingTarget } from "../lib/navigation.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { SyncStores } from "../sync/stores.js" */
/** @import { RecordingView, RpcMethods } from "../types.js" */
/** @import { TranscriptEntry } from "./recording-queue.js" */
import { AudioClip } from "../audio/player.js";
import { UNDETERMINED_LANGUAGE } from "../constants.js";
import { createDownloadControl } from "../documents/download-control.js";
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, queryParts, renderIfChanged } from "../lib/dom.js";
import { getLanguageAttributes } from "../lib/format.js";
import { buildRecordingUrl, getRecordingTarget } from "../lib/navigation.js";
import { createPoller } from "../lib/polling.js";
import { loadPreference, savePreference } from "../lib/preferences.js";
import { ConnectionError, ignoreRequestError, RpcError } from "../lib/rpc.js";
import { SpeakerPanel } from "../speakers/panel.js";
import { ComparisonView } from "./comparison-view.js";
import { createConfidenceMarker } from "./confidence-marks.js";
import { listGaps, selectAddedSpan } from "./gaps.js";
import { HeaderView } from "./header-view.js";
import { Overview } from "./overview.js";
import { PlaybackFollower } from "./playback-follower.js";
import { TranscriptEditor } from "./transcript-editor.js";

const POLL_INTERVAL_MS = 10_000; // for the changes of other reviewers
const BUSY_POLL_INTERVAL_MS = 2000; // while drafts are being made, or after a failure

export class RecordingPage {
  /** @type {RecordingView | null} */
  #view = null;
  /** @type {RecordingTarget | null} What the address asked for, until it has been shown. */
  #target = null;
  /** @type {string | null} Set if the transcript equals the server's with this digest. */
  #digest = null;
  #hasIdentity = false;
  #root;
  #parts;
  #callRpc;
  #header;
  #overview;
  #comparison;
  #editor;
  #follower;
  #download;
  #markConfidence;
  #speakers;
  #refresh;

  /**
   * @param {HTMLElement} root
   * @param {CallRpc<RpcMethods>} callRpc
   * @param {SyncStores} stores
   * @param {AbortSignal} signal
   */
  constructor(root, callRpc, stores, signal) {
    this.#root = root;
    this.#callRpc = callRpc;
    this.#parts = queryParts(root, {
      alert: HTMLElement,
      actions: HTMLElement,
      transcript: HTMLElement,
      transcriptPane: HTMLElement,
      comparisonPane: HTMLElement,
      toggleComparison: HTMLButtonElement,
      startReview: HTMLButtonElement,
      nextUnreviewed: HTMLButtonElement,
      nextFlagged: HTMLButtonElement,
      nextUnsaved: HTMLButtonElement,
      addSegment: HTMLElement,
      speakerPanel: HTMLElement,
      reviewerField: HTMLElement,
      reviewerName: HTMLInputElement,
      markLowConfidence: HTMLInputElement,
    });
    this.#refresh = createPoller((isStale) => this.#poll(isStale), signal);
    this.#header = new HeaderView(root);
    this.#overview = new Overview(root, (sample) => this.#seek(sample));
    this.#editor = new TranscriptEditor(root, {
      callRpc,
      stores,
      signal,
      getEnteredName: () => this.#parts.reviewerName.value,
      getLanguageAttributes: (code) => this.#getLanguageAttributes(code),
      hasWordSpaces: (code) => this.#view?.languages[code]?.has_word_spaces ?? true,
      onChange: () => this.#renderState(),
      onPlaybackChange: () => this.#follower.scheduleUpdate(),
      onOutdated: () => this.#reloadTranscript(),
    });
    this.#comparison = new ComparisonView(
      root,
      callRpc,
      {
        getLanguageAttributes: (code) => this.#getLanguageAttributes(code),
        onPlay: ({ segment }) => this.#editor.playRange(segment.start, segment.end),
        onEdit: (entry) => this.#editComparedEntry(entry),
        onDraftsChange: () => this.#refresh(),
      },
      signal,
    );
    this.#follower = new PlaybackFollower(this.#editor, this.#overview, this.#comparison);
    this.#markConfidence = createConfidenceMarker(this.#editor, this.#parts.markLowConfidence);
    const flushEdits = () => {
      this.#editor.saveTypedText();
      return stores.outbox.flush();
    };
    const onChange = () => this.#reloadTranscript();
    this.#speakers = new SpeakerPanel({ callRpc, signal, beforeDiarize: flushEdits, onChange });
    this.#parts.speakerPanel.append(this.#speakers.element);
    this.#download = createDownloadControl({
      callRpc,
      getRecordingIds: () => (this.#view ? [this.#view.heading.id] : []),
      beforeDownload: flushEdits,
    });
    this.#parts.actions.append(this.#download.element);
    this.#bindControls();
  }

  handleRecordingRequest() {
    this.#target = getRecordingTarget();
    if (this.#editor.queue.isVisible) this.#refresh();
  }

  /** @param {boolean} isShown */
  handleVisibilityChange(isShown) {
    this.#editor.queue.isVisible = isShown;
    if (isShown) {
      this.#target = getRecordingTarget();
      this.#parts.reviewerName.value = loadPreference("reviewer") ?? "";
      this.#parts.markLowConfidence.checked = loadPreference("doubts") ?? true;
      this.#hasIdentity = false;
      this.#reloadTranscript();
      return;
    }
    this.#editor.saveTypedText();
    this.#editor.playback.pause();
    this.#editor.queue.openEntry(undefined); // another tab may edit the segment's unsubmitted text
    history.replaceState(null, "", buildRecordingUrl(null)); // a reload must not return to this tab
  }

  #bindControls() {
    const parts = this.#parts;
    const editor = this.#editor;
    /** @type {(button: HTMLElement, action: () => unknown) => void} */
    const bindButton = (button, action) =>
      button.addEventListener("click", wrapWithErrorDisplay(parts.alert, action));
    bindButton(parts.toggleComparison, () => this.#showComparison(!this.#comparison.isShown));
    bindButton(parts.startReview, () => this.#startReview());
    bindButton(parts.nextUnreviewed, () => editor.openNextMatch((entry) => !entry.isDecided));
    bindButton(parts.nextFlagged, () => editor.openNextMatch((entry) => entry.reviewState === "flagged"));
    bindButton(parts.nextUnsaved, () => editor.openNextMatch((entry) => this.#hasUnsavedText(entry)));
    parts.reviewerName.addEventListener("change", () => savePreference("reviewer", parts.reviewerName.value));
    parts.markLowConfidence.addEventListener("change", () =>
      savePreference("doubts", parts.markLowConfidence.checked),
    );
    parts.markLowConfidence.addEventListener("change", this.#markConfidence);
    parts.transcript.addEventListener("input", this.#markConfidence);
    const renderVisibleSpan = () => {
      this.#overview.renderVisibleSpan(editor.transcript.getVisibleSpan());
      this.#markConfidence();
    };
    parts.transcript.addEventListener("scroll", renderVisibleSpan, { passive: true });
    parts.transcript.addEventListener("contentvisibilityautostatechange", renderVisibleSpan, {
      capture: true,
    });
  }

  /** @param {string} code */
  #getLanguageAttributes(code) {
    if (code === UNDETERMINED_LANGUAGE) return { lang: code, dir: "auto" };
    return getLanguageAttributes(code, this.#view?.languages[code]);
  }

  /** @param {TranscriptEntry} entry */
  #hasUnsavedText(entry) {
    return entry !== this.#editor.queue.current && this.#editor.getText(entry) !== entry.segment.text;
  }

  #reloadTranscript() {
    this.#digest = null;
    return this.#refresh();
  }

  /** @param {() => boolean} isStale */
  async #poll(isStale) {
    if (!this.#editor.queue.isVisible) return null;
    try {
      const recordingId = this.#target?.recordingId ?? this.#view?.heading.id;
      if (recordingId === undefined) await this.#showStartScreen("", isStale);
      else await this.#loadRecording(recordingId, isStale);
    } catch (error) {
      if (error instanceof ConnectionError) return BUSY_POLL_INTERVAL_MS;
      if (!(error instanceof RpcError)) throw error;
      if (!isStale()) await this.#showStartScreen(error.message, isStale).catch(ignoreRequestError);
    }
    if (!this.#view) return null;
    const isDrafting = this.#view.has_running_job || this.#view.rows.some((row) => row.status === "waiting");
    return isDrafting || !this.#digest ? BUSY_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
  }

  /**
   * @param {string} errorMessage
   * @param {() => boolean} isStale
   */
  async #showStartScreen(errorMessage, isStale) {
    this.#closeRecording();
    this.#target = null;
    const recordings = await this.#callRpc("list_recent_recordings", {}).catch((error) => {
      if (errorMessage && error instanceof RpcError) return [];
      throw error;
    });
    const hint =
      recordings.length > 0 ? "These are the newest." : "There are none yet. Transcribe a file first.";
    if (!isStale()) this.#header.showStartScreen(errorMessage || hint, recordings);
  }

  #closeRecording() {
    this.#editor.saveTypedText();
    this.#editor.playback.pause();
    this.#showComparison(false);
    this.#view = null;
    this.#digest = null;
    this.#editor.queue.clear();
  }

  /**
   * @param {number} recordingId
   * @param {() => boolean} isStale
   */
  async #loadRecording(recordingId, isStale) {
    const { outbox } = this.#editor.session;
    const isNewRecording = !this.#view?.heading.channel_ids.includes(recordingId);
    const savedCount = outbox.savedCount;
    const params = { recording_id: recordingId, known_digest: isNewRecording ? null : this.#digest };
    const [view] = await Promise.all([this.#callRpc("get_recording_view", params), this.#loadIdentity()]);
    if (isStale()) return;
    // The response may be older than a submission that was saved meanwhile.
    const isOutdated = !isNewRecording && outbox.savedCount !== savedCount;
    if (isOutdated) this.#digest = null;
    else if (view) this.#applyView(view, isNewRecording);
    await this.#showTarget();
  }

  /** Load the login, and the text that closed tabs left unsubmitted, once each time the tab is shown. */
  async #loadIdentity() {
    if (this.#hasIdentity) return;
    const { session } = this.#editor;
    const { reviewer, role } = await session.loadOverview();
    await session.autosave.restore(reviewer);
    this.#hasIdentity = true;
    this.#parts.reviewerField.hidden = reviewer !== null || role === "visitor";
    for (const control of this.#root.querySelectorAll("[data-hide-from-visitors]")) {
      control.toggleAttribute("hidden", role === "visitor");
    }
  }

  /**
   * @param {RecordingView} view
   * @param {boolean} isNewRecording
   */
  #applyView(view, isNewRecording) {
    if (isNewRecording) this.#closeRecording();
    this.#view = view;
    this.#header.showRecording(view);
    this.#digest = this.#editor.applyView(view) ? view.digest : null;
    this.#renderAddButtons(view);
    this.#speakers.load(view.heading.id);
    this.#download.setLanguages([view.heading.language]);
    if (this.#comparison.isShown) this.#comparison.show(view.heading.id, this.#editor.queue.entries);
    if (isNewRecording) this.#loadAudio(view.heading);
  }

  /** @param {RecordingView["heading"]} heading */
  async #loadAudio({ id, sample_count: sampleCount }) {
    this.#overview.setAudio(sampleCount, []);
    this.#editor.playback.player.setSource(sampleCount, async (span) =>
      AudioClip.decode(await this.#callRpc("read_mixed_audio", { recording_id: id, span }), span[0]),
    );
    // Missing audio is reported when it is played. The text remains usable.
    const levels = await this.#callRpc("get_overview_levels", { recording_id: id }).catch(ignoreRequestError);
    if (levels && this.#view?.heading.id === id) this.#overview.setAudio(sampleCount, levels);
  }

  /** Open the segment that the address asked for, or whatever has replaced it. */
  async #showTarget() {
    const { queue, transcript, playback } = this.#editor;
    const segmentId = this.#target?.segmentId;
    if (this.#target) this.#header.scrollIntoView();
    this.#target = null;
    let entry = queue.getEntry(segmentId);
    if (segmentId && !entry) {
      const start = await this.#callRpc("get_segment_start", { segment_id: segmentId }).catch(
        ignoreRequestError,
      );
      entry = start === null ? undefined : queue.findEntryNear(start);
    }
    if (entry) {
      this.#showComparison(false);
      playback.player.pause(entry.segment.start);
      this.#editor.openEntry(entry);
      transcript.revealEntry(entry);
    }
    this.#renderState();
  }

  #renderState() {
    const { entries, current, isVisible } = this.#editor.queue;
    if (!this.#view) return;
    const unsavedCount = entries.filter((entry) => this.#hasUnsavedText(entry)).length;
    this.#header.renderProgress(this.#view, entries, unsavedCount);
    this.#overview.renderEntries(entries);
    this.#markConfidence();
    const url = buildRecordingUrl({ recordingId: this.#view.heading.id, segmentId: current?.id });
    if (isVisible && !this.#target && url !== location.href) history.replaceState(null, "", url);
  }

  /** @param {number} sample */
  #seek(sample) {
    this.#editor.playRange(sample);
    this.#editor.transcript.revealEntry(this.#editor.queue.findEntryNear(sample));
  }

  /** @param {boolean} isShown */
  #showComparison(isShown) {
    const { transcriptPane, comparisonPane, toggleComparison } = this.#parts;
    if (isShown) this.#editor.openEntry(undefined);
    transcriptPane.hidden = isShown;
    comparisonPane.hidden = !isShown;
    toggleComparison.ariaPressed = String(isShown);
    this.#editor.queue.isLocked = isShown;
    if (isShown && this.#view) this.#comparison.show(this.#view.heading.id, this.#editor.queue.entries);
    else this.#comparison.hide();
    this.#markConfidence(); // a hidden transcript has no visible span, and so loses its marks
  }

  /** @param {TranscriptEntry} entry */
  #editComparedEntry(entry) {
    this.#showComparison(false);
    this.#editor.openEntry(entry, { shouldPlay: true });
  }

  async #startReview() {
    if (!this.#view) return;
    const { heading, rows } = this.#view;
    const language = this.#header.selectedLanguage;
    const { comparison } = await this.#callRpc("get_model_comparison", { recording_id: heading.id });
    const models = rows.length > 0 ? comparison.models : [];
    const model =
      (models.find(({ languages }) => languages.includes(language)) ?? models.at(0))?.name ?? null;
    for (const channelId of heading.channel_ids) {
      await this.#callRpc("send_to_review", { recording_id: channelId, model, language });
    }
    this.#hasIdentity = false; // the editor needs the rules of the new language
    await this.#reloadTranscript();
    this.#showComparison(false);
    this.#editor.openNextMatch((entry) => !entry.isDecided);
  }

  /** @param {RecordingView} view */
  #renderAddButtons({ heading, rows }) {
    const { addSegment, alert } = this.#parts;
    const channels = heading.channel_ids.map((id, index) => {
      const speaker = rows.find((row) => row.recording_id === id)?.speaker ?? `channel ${index + 1}`;
      return { id, label: heading.channel_ids.length > 1 ? `Add segment (${speaker})` : "Add segment" };
    });
    const title = "For speech without text: pause in it or just after it, then add a segment";
    renderIfChanged(addSegment, channels, () =>
      channels.map(({ id, label }) =>
        createButton(
          label,
          wrapWithErrorDisplay(alert, () => this.#addSegment(id)),
          { title },
        ),
      ),
    );
  }

  /** @param {number} channelId */
  async #addSegment(channelId) {
    const { queue, playback } = this.#editor;
    const segments = queue.entries
      .map(({ segment }) => segment)
      .filter((segment) => segment.recording_id === channelId);
    const span = selectAddedSpan(listGaps(segments, playback.player.sampleCount), playback.position);
    if (!span) throw new Error("The audio here already has a segment. Pause in the speech that has no text.");
    const segmentId = await this.#callRpc("add_segment", { recording_id: channelId, span });
    this.#hasIdentity = false;
    await this.#reloadTranscript();
    this.#editor.openEntry(queue.getEntry(segmentId), { shouldPlay: true });
  }
}
