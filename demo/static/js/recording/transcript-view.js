// The transcript: paragraphs by speaker, with one element for each segment and none for each word.

/** @import { Span } from "../audio/samples.js" */
/** @import { TextWord } from "../audio/text-alignment.js" */
/** @import { InlineTextField } from "./inline-text-field.js" */
/** @import { RecordingQueue, TranscriptEntry } from "./recording-queue.js" */
import { secondsToSamples } from "../audio/samples.js";
import { SAMPLE_RATE } from "../constants.js";
import { describeAlignmentIssue } from "../imports/alignment-issues.js";
import { createElement, queryParts } from "../lib/dom.js";
import { formatTimestamp, STATUS_LABELS } from "../lib/format.js";
import { findTextPosition, getTextOffset } from "./inline-text-field.js";

const MIN_MARKED_GAP_SAMPLES = secondsToSamples(3);
const SPEAKER_COLOR_COUNT = 6;
const PARAGRAPHS_PER_SECTION = 6; // the browser lays out only the sections that are near the viewport
const SCROLL_MARGIN_PX = 48;
const SCROLL_TARGET_FRACTION = 0.3; // of the viewport's height
const WORD_HIGHLIGHT_NAME = "earmark-playing-word";

/**
 * @typedef {object} TranscriptCallbacks
 * @property {(entry: TranscriptEntry) => string} getText Includes text that has not been submitted.
 * @property {(language: string) => {lang: string, dir: string}} getLanguageAttributes
 * @property {(entry: TranscriptEntry, offset: number, isTouch: boolean) => void} onTextClick
 * @property {(entry: TranscriptEntry) => void} onTimestampClick
 * @property {(gap: Span) => void} onGapClick
 */

export class TranscriptView {
  /** @type {WeakMap<TranscriptEntry, {element: HTMLElement, renderedState: string}>} */
  #segmentViews = new WeakMap();
  /** @type {readonly TranscriptEntry[] | null} */
  #renderedEntries = null;
  #layoutKey = "";
  #highlight = new Highlight();
  #scroller;
  #queue;
  #field;
  #fieldParent;
  #callbacks;

  /**
   * @param {HTMLElement} root
   * @param {RecordingQueue} queue
   * @param {InlineTextField} field Moved into the open segment.
   * @param {TranscriptCallbacks} callbacks
   */
  constructor(root, queue, field, callbacks) {
    const { transcript, fieldParent } = queryParts(root, {
      transcript: HTMLElement,
      fieldParent: HTMLElement,
    });
    this.#scroller = transcript;
    this.#fieldParent = fieldParent;
    this.#queue = queue;
    this.#field = field;
    this.#callbacks = callbacks;
    fieldParent.append(field);
    CSS.highlights.set(WORD_HIGHLIGHT_NAME, this.#highlight);
    transcript.addEventListener("click", (event) => this.#handleClick(event));
  }

  /** Update the elements whose entries have changed, and move the text field to the open one. */
  render() {
    const { entries, current } = this.#queue;
    if (!current && this.#field.parentElement !== this.#fieldParent) this.#fieldParent.append(this.#field);
    for (const entry of entries) this.#renderSegment(entry, entry === current);
    if (entries !== this.#renderedEntries) this.#renderLayout(entries);
    this.#renderedEntries = entries;
  }

  /**
   * Mark `word` of `entry` as being played, or nothing if either is undefined. The transcript scrolls with
   * the mark, unless the reader has scrolled away from it.
   * @param {TranscriptEntry | undefined} entry
   * @param {TextWord | undefined} word
   */
  highlightWord(entry, word) {
    const [previousRange] = this.#highlight;
    const wasVisible = previousRange instanceof Range && this.#isVisible(previousRange, 0);
    this.#highlight.clear();
    if (!entry || !word) return;
    const range = this.createRange(entry, word);
    this.#highlight.add(range);
    if (wasVisible) this.#scrollIntoView(range);
  }

  /**
   * @param {TranscriptEntry} entry
   * @param {TextWord} word
   */
  createRange(entry, word) {
    const { element } = this.#getSegmentView(entry);
    const range = new Range();
    range.setStart(...findTextPosition(element, word.startOffset));
    range.setEnd(...findTextPosition(element, word.endOffset));
    return range;
  }

  /** @param {TranscriptEntry | undefined} entry */
  revealEntry(entry) {
    if (entry) this.#scrollIntoView(this.#getSegmentView(entry).element);
  }

  /**
   * Return the first and last sample of the paragraphs in the viewport, or null if there are none.
   * @returns {Span | null}
   */
  getVisibleSpan() {
    const { top, bottom } = this.#scroller.getBoundingClientRect();
    /** @param {Element} element */
    const isInViewport = (element) => {
      const rectangle = element.getBoundingClientRect();
      return rectangle.bottom > top && rectangle.top < bottom;
    };
    const paragraphs = Array.from(this.#scroller.children)
      .filter(isInViewport)
      .flatMap((section) => Array.from(section.children).filter(isInViewport));
    if (paragraphs.length === 0) return null;
    return [
      Number(paragraphs[0].getAttribute("data-start")),
      Number(paragraphs.at(-1)?.getAttribute("data-end")),
    ];
  }

  /**
   * @param {Range | Element} target
   * @param {number} marginPx
   */
  #isVisible(target, marginPx) {
    const viewport = this.#scroller.getBoundingClientRect();
    const { top, bottom } = target.getBoundingClientRect();
    return top >= viewport.top && bottom <= viewport.bottom - marginPx;
  }

  /** @param {Range | Element} target */
  #scrollIntoView(target) {
    if (this.#isVisible(target, SCROLL_MARGIN_PX)) return;
    const viewport = this.#scroller.getBoundingClientRect();
    const { top, height } = target.getBoundingClientRect();
    const offsetPx = Math.max(0, SCROLL_TARGET_FRACTION * (viewport.height - height));
    this.#scroller.scrollBy(0, top - viewport.top - offsetPx);
  }

  /** @param {TranscriptEntry} entry */
  #getSegmentView(entry) {
    let view = this.#segmentViews.get(entry);
    if (!view) {
      view = { element: createElement("span", { class: "segment", "data-id": entry.id }), renderedState: "" };
      this.#segmentViews.set(entry, view);
    }
    return view;
  }

  /**
   * @param {TranscriptEntry} entry
   * @param {boolean} isOpen
   */
  #renderSegment(entry, isOpen) {
    const view = this.#getSegmentView(entry);
    const { status, text: storedText } = entry.segment;
    const text = isOpen ? "" : this.#callbacks.getText(entry);
    const isUnsaved = !isOpen && text !== storedText;
    const state = `${status} ${entry.reviewState} ${isOpen} ${isUnsaved} ${entry.row.has_overlap} ${text}`;
    if (state === view.renderedState) return;
    view.renderedState = state;
    const { element } = view;
    const issue = entry.isDecided ? "" : describeAlignmentIssue(entry.segment.alignment_issue);
    element.dataset.state = isUnsaved ? "unsaved" : entry.reviewState;
    element.dataset.status = status;
    element.classList.toggle("open", isOpen);
    element.classList.toggle("overlap", entry.row.has_overlap);
    element.title = isUnsaved ? "Not saved yet" : issue;
    element.dataset.flag = entry.isDecided ? STATUS_LABELS[status].replace("flagged: ", "") : "check";
    if (!isOpen) element.textContent = text;
    else if (this.#field.parentElement !== element) element.replaceChildren(this.#field);
  }

  /** @param {readonly TranscriptEntry[]} entries */
  #renderLayout(entries) {
    const layoutKey = JSON.stringify(
      entries.map(({ id, row, segment, isEditable }) => [
        id,
        row.starts_paragraph,
        row.speaker,
        segment.language,
        isEditable,
      ]),
    );
    if (layoutKey === this.#layoutKey) return;
    this.#layoutKey = layoutKey;
    // Moving the field resets its focus, and estimated section heights change the meaning of `scrollTop`.
    const hadFocus = document.activeElement === this.#field;
    const { selectionStart, selectionEnd } = this.#field;
    const visibleStart = this.getVisibleSpan()?.[0] ?? 0;
    const anchor = entries.find(
      (entry) => entry.segment.start >= visibleStart && this.#getSegmentView(entry).element.isConnected,
    );
    const anchorElement = anchor && this.#getSegmentView(anchor).element;
    const anchorTop = anchorElement?.getBoundingClientRect().top ?? 0;
    this.#scroller.replaceChildren(...this.#createSections(entries));
    if (anchorElement) this.#scroller.scrollBy(0, anchorElement.getBoundingClientRect().top - anchorTop);
    if (!hadFocus) return;
    this.#field.setSelectionRange(selectionStart, selectionEnd);
    this.#field.focus({ preventScroll: true });
  }

  /** @param {readonly TranscriptEntry[]} entries */
  #createSections(entries) {
    const speakers = Array.from(new Set(entries.map((entry) => entry.row.speaker)));
    this.#scroller.classList.toggle("has-speakers", speakers.some(Boolean));
    const isSingleChannel = new Set(entries.map((entry) => entry.segment.recording_id)).size === 1;
    /** @type {HTMLElement[]} */
    const sections = [];
    let paragraph = createElement("div");
    let paragraphCount = 0;
    let coveredEnd = 0;
    for (const [index, entry] of entries.entries()) {
      const { start, end } = entry.segment;
      // A call's pause may be missing speech of either channel, so only the toolbar adds segments to calls.
      const hasGap = isSingleChannel && entry.isEditable && start - coveredEnd >= MIN_MARKED_GAP_SAMPLES;
      const gapButton = hasGap ? [this.#createGapButton([coveredEnd, start]), " "] : [];
      if (index > 0) paragraph.lastElementChild?.append(...gapButton);
      if (index === 0 || entry.row.starts_paragraph) {
        paragraph = this.#createParagraph(entry, speakers.indexOf(entry.row.speaker));
        if (paragraphCount % PARAGRAPHS_PER_SECTION === 0) sections.push(createElement("section"));
        sections.at(-1)?.append(paragraph);
        paragraphCount += 1;
      }
      if (index === 0) paragraph.lastElementChild?.append(...gapButton);
      coveredEnd = Math.max(coveredEnd, end);
      paragraph.dataset.end = String(coveredEnd);
      paragraph.lastElementChild?.append(this.#getSegmentView(entry).element, " ");
    }
    return sections;
  }

  /**
   * @param {TranscriptEntry} firstEntry
   * @param {number} speakerIndex
   */
  #createParagraph({ id, segment, row }, speakerIndex) {
    const timestamp = formatTimestamp(segment.start);
    const { lang, dir } = this.#callbacks.getLanguageAttributes(segment.language);
    const colorIndex = row.speaker ? speakerIndex % SPEAKER_COLOR_COUNT : null;
    const buttonAttributes = {
      type: "button",
      tabindex: -1,
      "data-id": id,
      "aria-label": `Play from ${timestamp}`,
    };
    return createElement(
      "div",
      {
        class: "paragraph",
        "data-start": segment.start,
        "data-color": colorIndex,
        dir: dir === "rtl" && dir,
      },
      createElement(
        "button",
        { class: "paragraph-heading", ...buttonAttributes },
        row.speaker && createElement("bdi", { class: "speaker", title: row.speaker }, row.speaker),
        createElement("time", {}, timestamp),
      ),
      createElement("p", { lang, dir }),
    );
  }

  /** @param {Span} gap */
  #createGapButton([start, end]) {
    const duration = `${Math.round((end - start) / SAMPLE_RATE)} s`;
    const label = `${duration} without text at ${formatTimestamp(start)}. Listen, or add a segment`;
    // The visible text is CSS content, so that it is not copied with a quotation.
    const attributes = { "data-duration": duration, "data-start": start, "data-end": end };
    return createElement("button", {
      type: "button",
      class: "gap",
      tabindex: -1,
      title: label,
      "aria-label": label,
      ...attributes,
    });
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    const element =
      event.target instanceof Element && event.target.closest(".segment, .paragraph-heading, .gap");
    if (!(element instanceof HTMLElement)) return;
    const entry = this.#queue.getEntry(Number(element.dataset.id));
    if (element.matches(".gap")) {
      this.#callbacks.onGapClick([Number(element.dataset.start), Number(element.dataset.end)]);
    } else if (entry && element.matches(".paragraph-heading")) {
      this.#callbacks.onTimestampClick(entry);
    } else if (entry && getSelection()?.isCollapsed !== false) {
      const caret = document.caretPositionFromPoint(event.clientX, event.clientY);
      const isInText = caret && element.contains(caret.offsetNode);
      const offset = isInText ? getTextOffset(element, caret.offsetNode, caret.offset) : 0;
      this.#callbacks.onTextClick(
        entry,
        offset,
        event instanceof PointerEvent && event.pointerType === "touch",
      );
    }
  }
}
