// The waveform of a segment and its context, with a playhead and two draggable boundaries.

/** @import { SegmentView } from "../types.js" */
/** @import { AudioClip, AudioPlayer } from "./player.js" */
/** @import { Span } from "./samples.js" */
import { MIN_SEGMENT_SAMPLES, SAMPLE_RATE } from "../constants.js";
import { queryParts } from "../lib/dom.js";
import { clamp, secondsToSamples } from "./samples.js";

const PLAYHEAD_STEP_MS = 50;
const ARROW_KEY_STEP_SAMPLES = secondsToSamples(0.05);
const BAR_WIDTH_PX = 2;
const BAR_GAP_PX = 1;
const PEAK_STRIDE_SAMPLES = 3;
export const AMPLITUDE_EXPONENT = 0.7; // below 1, so that quiet speech stays visible
const SEGMENT_COLOR = "#0d9488";
const CONTEXT_COLOR = "#94a3b8";

/** @typedef {"start" | "end"} Boundary */
/** @type {Boundary[]} */
const BOUNDARIES = ["start", "end"];

export class Waveform {
  /** @type {SegmentView | null} */
  #segment = null;
  /** @type {AudioClip | null} */
  #clip = null;
  /** The displayed boundaries, which differ from the segment's while one is being moved. */
  #selection = { start: 0, end: 0 };
  #contextStart = 0;
  #contextEnd = 1;
  /** @type {Animation | null} */
  #playheadAnimation = null;
  #parts;
  #handles;
  #onResize;

  /**
   * @param {HTMLElement} root
   * @param {{onSeek: (sample: number) => void, onResize: (span: Span) => void}} callbacks
   */
  constructor(root, { onSeek, onResize }) {
    this.#parts = queryParts(root, {
      waveform: HTMLElement,
      canvas: HTMLCanvasElement,
      playhead: HTMLElement,
      region: HTMLElement,
      previousRegion: HTMLElement,
      nextRegion: HTMLElement,
      startHandle: HTMLElement,
      endHandle: HTMLElement,
    });
    const { waveform, canvas, startHandle, endHandle } = this.#parts;
    this.#handles = { start: startHandle, end: endHandle };
    this.#onResize = onResize;
    canvas.addEventListener("click", (event) => onSeek(this.#clientXToSample(event.clientX)));
    canvas.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the textarea focused
    for (const boundary of BOUNDARIES) this.#bindHandle(boundary);
    new ResizeObserver(() => this.#drawCanvas()).observe(waveform);
  }

  /**
   * Show `segment`, discarding any boundary move that was not saved.
   * @param {SegmentView} segment
   * @param {AudioClip | null} clip The audio of `segment.context_span`, or null until it has loaded.
   */
  render(segment, clip) {
    this.#segment = segment;
    this.#clip = clip;
    this.#selection = { start: segment.start, end: segment.end };
    [this.#contextStart, this.#contextEnd] = segment.context_span;
    this.#positionOverlays(segment);
    this.#drawCanvas();
  }

  /**
   * Animate the playhead to where `player` will stop. No script runs during the animation.
   * @param {AudioPlayer} player
   */
  animatePlayhead({ position, stopPosition, speed }) {
    this.#playheadAnimation?.cancel();
    // Continuous playback can start before the displayed audio, and stop after it.
    const [start, end] = [position, stopPosition].map((sample) =>
      clamp(sample, this.#contextStart, this.#contextEnd),
    );
    const transform = [start, end].map((sample) => `translateX(${100 * this.#sampleToFraction(sample)}%)`);
    const [delay, duration] = [start - position, end - start].map((sampleCount) =>
      Math.max(0, (1000 * sampleCount) / SAMPLE_RATE / speed),
    );
    const easing = `steps(${Math.max(1, Math.ceil(duration / PLAYHEAD_STEP_MS))})`;
    this.#playheadAnimation = this.#parts.playhead.animate(
      { transform },
      { delay, duration, easing, fill: "both" },
    );
  }

  /** @param {number} sample */
  #sampleToFraction(sample) {
    return clamp((sample - this.#contextStart) / (this.#contextEnd - this.#contextStart), 0, 1);
  }

  /** @param {number} clientX */
  #clientXToSample(clientX) {
    const { left, width } = this.#parts.waveform.getBoundingClientRect();
    const fraction = (clientX - left) / width;
    return Math.round(this.#contextStart + fraction * (this.#contextEnd - this.#contextStart));
  }

  /**
   * Return the range of a boundary: outward to the neighboring segment, inward to the minimum duration.
   * @param {SegmentView} segment
   * @param {Boundary} boundary
   */
  #getLimits(segment, boundary) {
    if (boundary === "start") {
      const outerLimit = Math.max(this.#contextStart, segment.previous_segment?.end ?? 0);
      return { min: Math.min(segment.start, outerLimit), max: this.#selection.end - MIN_SEGMENT_SAMPLES };
    }
    const outerLimit = Math.min(this.#contextEnd, segment.next_segment?.start ?? Infinity);
    return { min: this.#selection.start + MIN_SEGMENT_SAMPLES, max: Math.max(segment.end, outerLimit) };
  }

  /** @param {Boundary} boundary */
  #bindHandle(boundary) {
    const handle = this.#handles[boundary];
    let pointerOffsetSamples = 0;
    handle.addEventListener("pointerdown", (event) => {
      event.preventDefault();
      handle.setPointerCapture(event.pointerId);
      pointerOffsetSamples = this.#selection[boundary] - this.#clientXToSample(event.clientX);
    });
    handle.addEventListener("pointermove", (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      this.#moveBoundary(boundary, this.#clientXToSample(event.clientX) + pointerOffsetSamples);
    });
    handle.addEventListener("pointerup", () => this.#commitSelection());
    handle.addEventListener("blur", () => this.#commitSelection());
    handle.addEventListener("keydown", (event) => {
      const position = this.#selection[boundary];
      if (event.key === "ArrowLeft") this.#moveBoundary(boundary, position - ARROW_KEY_STEP_SAMPLES);
      if (event.key === "ArrowRight") this.#moveBoundary(boundary, position + ARROW_KEY_STEP_SAMPLES);
      if (event.key === "Enter") this.#commitSelection();
    });
  }

  /**
   * @param {Boundary} boundary
   * @param {number} sample
   */
  #moveBoundary(boundary, sample) {
    if (!this.#segment) return;
    const { min, max } = this.#getLimits(this.#segment, boundary);
    this.#selection[boundary] = clamp(sample, min, max);
    this.#positionOverlays(this.#segment);
  }

  #commitSelection() {
    if (!this.#segment) return;
    const { start, end } = this.#selection;
    if (start !== this.#segment.start || end !== this.#segment.end) this.#onResize([start, end]);
  }

  /** @param {SegmentView} segment */
  #positionOverlays(segment) {
    this.#positionRegion(this.#parts.region, this.#selection);
    this.#positionRegion(this.#parts.previousRegion, segment.previous_segment);
    this.#positionRegion(this.#parts.nextRegion, segment.next_segment);
    for (const boundary of BOUNDARIES) {
      const handle = this.#handles[boundary];
      const { min, max } = this.#getLimits(segment, boundary);
      handle.ariaValueMin = (min / SAMPLE_RATE).toFixed(2);
      handle.ariaValueMax = (max / SAMPLE_RATE).toFixed(2);
      handle.ariaValueNow = (this.#selection[boundary] / SAMPLE_RATE).toFixed(2);
      handle.style.left = `${100 * this.#sampleToFraction(this.#selection[boundary])}%`;
    }
  }

  /**
   * @param {HTMLElement} region
   * @param {{start: number, end: number} | null} range Null gives the region no width.
   */
  #positionRegion(region, range) {
    region.style.left = `${100 * this.#sampleToFraction(range?.start ?? 0)}%`;
    region.style.right = `${100 - 100 * this.#sampleToFraction(range?.end ?? 0)}%`;
  }

  #drawCanvas() {
    const { canvas, waveform } = this.#parts;
    const width = Math.round(waveform.clientWidth * devicePixelRatio);
    const height = Math.round(waveform.clientHeight * devicePixelRatio);
    if (canvas.width !== width) canvas.width = width;
    if (canvas.height !== height) canvas.height = height;
    const context = canvas.getContext("2d");
    context?.clearRect(0, 0, width, height);
    if (!context || !this.#segment || !this.#clip) return;
    const { samples } = this.#clip;
    const samplesPerPixel = samples.length / width;
    const barWidth = Math.max(1, Math.round(BAR_WIDTH_PX * devicePixelRatio));
    const barPitch = barWidth + Math.round(BAR_GAP_PX * devicePixelRatio);
    for (let x = 0; x < width; x += barPitch) {
      const peak = computePeak(samples.subarray(x * samplesPerPixel, (x + barPitch) * samplesPerPixel));
      const barHeight = Math.max(1, peak ** AMPLITUDE_EXPONENT * height);
      const sample = this.#contextStart + x * samplesPerPixel;
      const isInSegment = sample >= this.#segment.start && sample < this.#segment.end;
      context.fillStyle = isInSegment ? SEGMENT_COLOR : CONTEXT_COLOR;
      context.fillRect(x, (height - barHeight) / 2, barWidth, barHeight);
    }
  }
}

/** @param {Float32Array} samples */
function computePeak(samples) {
  let peak = 0;
  for (let index = 0; index < samples.length; index += PEAK_STRIDE_SAMPLES) {
    peak = Math.max(peak, Math.abs(samples[index]));
  }
  return peak;
}
