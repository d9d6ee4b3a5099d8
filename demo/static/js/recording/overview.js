// The waveform of the whole recording, colored by review state, with the playhead and the visible range.

/** @import { Span } from "../audio/samples.js" */
/** @import { TranscriptEntry } from "./recording-queue.js" */
import { clamp, secondsToSamples } from "../audio/samples.js";
import { AMPLITUDE_EXPONENT } from "../audio/waveform.js";
import { SAMPLE_RATE } from "../constants.js";
import { queryParts } from "../lib/dom.js";
import { formatTimestamp } from "../lib/format.js";

const BAR_PITCH_PX = 3;
const BAR_WIDTH_PX = 2;
const MAX_LEVEL = 100;
const PLACEHOLDER_LEVEL = 12; // until the levels have loaded
const ARROW_KEY_STEP_SAMPLES = secondsToSamples(5);
// In increasing precedence within one bar. Each has enough contrast on both the light and the dark background.
const BAR_COLORS = { gap: "#94a3b855", reviewed: "#0d9488", unreviewed: "#8693a8", flagged: "#f59e0b" };
const BAR_STATES = /** @type {(keyof typeof BAR_COLORS)[]} */ (Object.keys(BAR_COLORS));

export class Overview {
  /** @type {number[]} */
  #levels = [];
  /** @type {readonly TranscriptEntry[]} */
  #entries = [];
  #sampleCount = 1;
  #position = 0;
  #frameRequest = 0;
  #parts;

  /**
   * @param {HTMLElement} root
   * @param {(sample: number) => void} onSeek
   */
  constructor(root, onSeek) {
    this.#parts = queryParts(root, {
      overview: HTMLElement,
      overviewCanvas: HTMLCanvasElement,
      overviewPlayhead: HTMLElement,
      overviewViewport: HTMLElement,
      clock: HTMLElement,
    });
    const { overview } = this.#parts;
    overview.addEventListener("click", (event) => onSeek(this.#clientXToSample(event.clientX)));
    overview.addEventListener("pointermove", (event) => {
      overview.title = formatTimestamp(this.#clientXToSample(event.clientX));
    });
    overview.addEventListener("keydown", (event) => {
      if (event.key === "ArrowLeft") onSeek(Math.max(0, this.#position - ARROW_KEY_STEP_SAMPLES));
      if (event.key === "ArrowRight") onSeek(this.#position + ARROW_KEY_STEP_SAMPLES);
    });
    new ResizeObserver(() => this.#requestDrawing()).observe(overview);
  }

  /**
   * @param {number} sampleCount
   * @param {number[]} levels In percent. Empty until they have loaded.
   */
  setAudio(sampleCount, levels) {
    this.#sampleCount = sampleCount;
    this.#levels = levels;
    this.#parts.overview.ariaValueMax = String(Math.floor(sampleCount / SAMPLE_RATE));
    this.renderPosition(this.#position);
    this.#requestDrawing();
  }

  /** @param {readonly TranscriptEntry[]} entries */
  renderEntries(entries) {
    this.#entries = entries;
    this.#requestDrawing();
  }

  /** @param {number} sample */
  renderPosition(sample) {
    const { overview, overviewPlayhead, clock } = this.#parts;
    this.#position = sample;
    overviewPlayhead.style.translate = this.#formatPercentage(sample);
    const time = `${formatTimestamp(sample)} / ${formatTimestamp(this.#sampleCount)}`;
    if (clock.textContent === time) return;
    clock.textContent = time;
    overview.ariaValueNow = String(Math.floor(sample / SAMPLE_RATE));
    overview.ariaValueText = time;
  }

  /** @param {Span | null} span The part of the transcript that is in the viewport. */
  renderVisibleSpan(span) {
    const [start, end] = span ?? [0, 0];
    const { style } = this.#parts.overviewViewport;
    style.left = this.#formatPercentage(start);
    style.width = this.#formatPercentage(end - start);
  }

  /** @param {number} sampleCount */
  #formatPercentage(sampleCount) {
    return `${(100 * sampleCount) / this.#sampleCount}%`;
  }

  /** @param {number} clientX */
  #clientXToSample(clientX) {
    const { left, width } = this.#parts.overview.getBoundingClientRect();
    return Math.round(clamp((clientX - left) / width, 0, 1) * this.#sampleCount);
  }

  #requestDrawing() {
    cancelAnimationFrame(this.#frameRequest);
    this.#frameRequest = requestAnimationFrame(() => this.#drawCanvas());
  }

  /**
   * Return an index of BAR_STATES for each of `barCount` bars.
   * @param {number} barCount
   */
  #computeBarStates(barCount) {
    const stateIndices = new Uint8Array(barCount);
    const barsPerSample = barCount / this.#sampleCount;
    for (const { segment, reviewState } of this.#entries) {
      const stateIndex = BAR_STATES.indexOf(reviewState);
      for (
        let index = Math.floor(segment.start * barsPerSample);
        index < segment.end * barsPerSample;
        index++
      ) {
        stateIndices[index] = Math.max(stateIndices[index], stateIndex);
      }
    }
    return stateIndices;
  }

  #drawCanvas() {
    const { overview, overviewCanvas: canvas } = this.#parts;
    const barCount = Math.floor(overview.clientWidth / BAR_PITCH_PX);
    canvas.width = Math.round(overview.clientWidth * devicePixelRatio); // also clears the canvas
    canvas.height = Math.round(overview.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d");
    if (!context) return;
    const levelsPerBar = this.#levels.length / barCount;
    for (const [index, stateIndex] of this.#computeBarStates(barCount).entries()) {
      const levels = this.#levels.slice(index * levelsPerBar, Math.ceil((index + 1) * levelsPerBar));
      const level = levels.length > 0 ? Math.max(...levels) : PLACEHOLDER_LEVEL;
      const height = Math.max(
        2 * devicePixelRatio,
        (level / MAX_LEVEL) ** AMPLITUDE_EXPONENT * canvas.height,
      );
      const x = Math.round((index * canvas.width) / barCount);
      context.fillStyle = BAR_COLORS[BAR_STATES[stateIndex]];
      context.fillRect(x, (canvas.height - height) / 2, BAR_WIDTH_PX * devicePixelRatio, height);
    }
  }
}
