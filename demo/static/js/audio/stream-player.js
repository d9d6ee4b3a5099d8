// Continuous playback of a recording of any length, from chunks that are fetched just ahead of the playhead.

/** @import { Span } from "./samples.js" */
import { AudioPlayer } from "./player.js";
import { clamp, secondsToSamples } from "./samples.js";

/** @typedef {import("./player.js").AudioClip} AudioClip */

const CHUNK_SAMPLES = secondsToSamples(10); // short enough to time-stretch within one frame
const CHUNK_PADDING_SAMPLES = secondsToSamples(0.1); // time stretching fades a clip's edges, so they are not played
const MAX_CACHED_CHUNKS = 24;

export class StreamPlayer extends AudioPlayer {
  /** @type {{end: number} | null} The range being played. Replacing it cancels its loop. */
  #request = null;
  /** @type {Map<number, Promise<AudioClip>>} By chunk index, least recently used first. */
  #chunks = new Map();
  /** @type {{sampleCount: number, loadClip: (span: Span) => Promise<AudioClip>} | null} */
  #source = null;
  #onError;

  /**
   * @param {() => void} onChange
   * @param {number} speed
   * @param {(error: unknown) => void} onError Called when playback stops because a chunk did not load.
   */
  constructor(onChange, speed, onError) {
    super(onChange, speed);
    this.#onError = onError;
  }

  /** @override True also while the next chunk is loading. */
  get isPlaying() {
    return this.#request !== null;
  }

  get sampleCount() {
    return this.#source?.sampleCount ?? 0;
  }

  /**
   * Switch to another recording, with the playhead at its start.
   * @param {number} sampleCount
   * @param {(span: Span) => Promise<AudioClip>} loadClip
   */
  setSource(sampleCount, loadClip) {
    this.#source = { sampleCount, loadClip };
    this.#chunks.clear();
    this.pause(0);
  }

  /**
   * Play from sample `start` to sample `end`.
   * @param {number} start
   * @param {number} end
   */
  async playRange(start, end = this.sampleCount) {
    const request = { end: Math.min(end, this.sampleCount) };
    let position = clamp(Math.round(start), 0, request.end);
    this.#request = request;
    super.pause(position);
    let previousPlayback = Promise.resolve();
    try {
      while (position < request.end) {
        const chunkIndex = Math.floor(position / CHUNK_SAMPLES);
        const clip = await this.#loadChunk(chunkIndex);
        if (this.#request !== request) return;
        const chunkEnd = Math.min(request.end, (chunkIndex + 1) * CHUNK_SAMPLES);
        const playback = this.appendClip(clip, position, chunkEnd);
        await previousPlayback; // so that at most two chunks are scheduled
        if (this.#request !== request) return;
        previousPlayback = playback;
        position = chunkEnd;
      }
    } catch (error) {
      if (this.#request === request) this.#onError(error);
    }
    await previousPlayback;
    if (this.#request === request) this.pause(position);
  }

  /**
   * Load `span` in advance. A failure is reported if it is played.
   * @param {Span} span
   */
  prefetchSpan([start, end]) {
    const lastIndex = Math.floor((Math.min(end, start + CHUNK_SAMPLES) - 1) / CHUNK_SAMPLES);
    for (let index = Math.floor(start / CHUNK_SAMPLES); index <= lastIndex; index++) this.#loadChunk(index);
  }

  /**
   * Stop playback at `sample`, or at once if the playhead has passed it.
   * @param {number} sample
   */
  stopAt(sample) {
    if (!this.#request || this.#request.end <= sample) return;
    if (this.position < sample) this.playRange(this.position, sample);
    else this.pause();
  }

  /** @override */
  pause(position = this.position) {
    this.#request = null;
    super.pause(position);
  }

  /**
   * @override
   * @param {number} speed
   */
  setSpeed(speed) {
    const request = this.#request;
    this.pause();
    super.setSpeed(speed);
    if (request) this.playRange(this.position, request.end);
  }

  /** @param {number} index */
  #loadChunk(index) {
    if (!this.#source) throw new Error("StreamPlayer has no source: call setSource first.");
    const start = Math.max(0, index * CHUNK_SAMPLES - CHUNK_PADDING_SAMPLES);
    const end = Math.min(this.sampleCount, (index + 1) * CHUNK_SAMPLES + CHUNK_PADDING_SAMPLES);
    const chunk = this.#chunks.get(index) ?? this.#source.loadClip([start, end]);
    chunk.catch(() => this.#chunks.delete(index)); // the next request tries again
    this.#chunks.delete(index);
    this.#chunks.set(index, chunk);
    for (const oldIndex of Array.from(this.#chunks.keys()).slice(0, -MAX_CACHED_CHUNKS)) {
      this.#chunks.delete(oldIndex);
    }
    return chunk;
  }
}
