// Playback of the open segment: the player, its buttons and the waveform.

/** @import { Span } from "../audio/samples.js" */
/** @import { QueueEntry } from "./segment-queue.js" */
import { AudioPlayer } from "../audio/player.js";
import { secondsToSamples } from "../audio/samples.js";
import { Waveform } from "../audio/waveform.js";
import { queryParts } from "../lib/dom.js";
import { loadPreference, savePreference } from "../lib/preferences.js";

const SPEEDS = [0.5, 0.75, 1, 1.25, 1.5, 2];
export const REWIND_SAMPLES = secondsToSamples(2);

export class SegmentPlayback {
  /** @type {QueueEntry | undefined} */
  #entry;
  /** @type {QueueEntry["clip"]} */
  #clip = null;
  #player;
  #parts;
  #waveform;

  /**
   * @param {HTMLElement} root
   * @param {(span: Span) => void} onResize Called when a boundary has been moved.
   * @param {(onChange: () => void, speed: number) => AudioPlayer} [createPlayer]
   */
  constructor(root, onResize, createPlayer = (onChange, speed) => new AudioPlayer(onChange, speed)) {
    this.#player = createPlayer(() => this.#renderControls(), loadPreference("speed") ?? 1);
    this.#parts = queryParts(root, { playLabel: HTMLElement, speed: HTMLElement });
    this.#waveform = new Waveform(root, { onSeek: (sample) => this.playFrom(sample), onResize });
    this.#renderControls();
  }

  get speed() {
    return this.#player.speed;
  }

  get position() {
    return this.#player.position;
  }

  /**
   * Switch to `entry`. With `autoplay`, playback starts as soon as its clip has loaded.
   * @param {QueueEntry | undefined} entry
   * @param {{autoplay: boolean}} options
   */
  setEntry(entry, { autoplay }) {
    const isNewEntry = entry !== this.#entry;
    const clip = entry?.clip ?? null;
    if (!isNewEntry && clip === this.#clip) return;
    this.#entry = entry;
    this.#clip = clip;
    if (isNewEntry) this.handleNewEntry(entry);
    if (autoplay) this.replay();
    this.renderWaveform();
  }

  /**
   * Stop playback at the start of `entry`, which has just been opened.
   * @param {QueueEntry | undefined} entry
   */
  handleNewEntry(entry) {
    this.#player.pause(entry?.segment.start);
  }

  /** Draw the segment as it is stored, discarding any boundary move that was not saved. */
  renderWaveform() {
    if (!this.#entry) return;
    this.#waveform.render(this.#entry.segment, this.#clip);
    this.#waveform.animatePlayhead(this.#player);
  }

  /**
   * Play to the end of the segment, or to the end of the clip if `sample` is past the segment.
   * @param {number} sample
   */
  playFrom(sample) {
    if (!this.#entry || !this.#clip) return;
    const segmentEnd = this.#entry.segment.end;
    this.#player.play(this.#clip, sample, sample < segmentEnd ? segmentEnd : this.#clip.end);
  }

  replay() {
    if (this.#entry) this.playFrom(this.#entry.segment.start);
  }

  rewind() {
    if (this.#entry) this.playFrom(Math.max(this.#entry.segment.start, this.position - REWIND_SAMPLES));
  }

  pause() {
    this.#player.pause();
  }

  togglePlayback() {
    if (this.#player.isAudible) this.pause();
    else if (this.#entry && this.position < this.#entry.segment.end) this.playFrom(this.position);
    else this.replay();
  }

  /**
   * Select the next slower or faster speed, and time-stretch the prefetched clips in advance.
   * @param {-1 | 1} step
   * @param {readonly QueueEntry[]} prefetchedEntries
   */
  changeSpeed(step, prefetchedEntries) {
    const speed = SPEEDS[SPEEDS.indexOf(this.speed) + step] ?? this.speed;
    this.#player.setSpeed(speed);
    savePreference("speed", speed);
    setTimeout(() => {
      for (const entry of prefetchedEntries) entry.clip?.prepareBuffer(speed);
    });
  }

  #renderControls() {
    this.#parts.playLabel.textContent = this.#player.isPlaying ? "Pause" : "Play";
    this.#parts.speed.textContent = `${this.speed}×`;
    this.#waveform.animatePlayhead(this.#player);
  }
}
