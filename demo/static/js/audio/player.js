// Audio playback. Clips are decoded in advance, so playback starts immediately and at an exact sample.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { RpcMethods } from "../types.js" */
/** @import { Span } from "./samples.js" */
import { SAMPLE_RATE } from "../constants.js";
import { stretchTime } from "./time-stretch.js";

const LATENCY_HINT_SECONDS = 0.01;

/** Decoded audio that begins at sample `start` of its recording. */
export class AudioClip {
  /** @type {{speed: number, buffer: AudioBuffer} | null} */
  #cache = null;

  /**
   * @param {CallRpc<Pick<RpcMethods, "read_clip">>} callRpc
   * @param {number} recordingId
   * @param {Span} span
   */
  static async load(callRpc, recordingId, span) {
    return AudioClip.decode(await callRpc("read_clip", { recording_id: recordingId, span }), span[0]);
  }

  /**
   * @param {string} base64Flac
   * @param {number} start
   */
  static async decode(base64Flac, start) {
    const response = await fetch(`data:audio/flac;base64,${base64Flac}`);
    const context = new OfflineAudioContext(1, 1, SAMPLE_RATE);
    const buffer = await context.decodeAudioData(await response.arrayBuffer());
    return new AudioClip(start, buffer.getChannelData(0));
  }

  /**
   * @param {number} start
   * @param {Float32Array<ArrayBuffer>} samples
   */
  constructor(start, samples) {
    this.start = start;
    this.end = start + samples.length;
    this.samples = samples;
  }

  /**
   * Return the clip time-stretched to `speed`. The buffer for the most recent speed is cached.
   * @param {number} speed
   */
  prepareBuffer(speed) {
    if (this.#cache?.speed === speed) return this.#cache.buffer;
    const samples = stretchTime(this.samples, speed);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: SAMPLE_RATE });
    buffer.copyToChannel(samples, 0);
    this.#cache = { speed, buffer };
    return buffer;
  }
}

/**
 * @typedef {object} Playback
 * @property {AudioBufferSourceNode} source
 * @property {AudioClip} clip
 * @property {number} start
 * @property {number} end
 * @property {number} startTimeSeconds On the clock of the audio context.
 */

/** Plays a clip, and any that are appended to it. Positions are samples from the start of the recording. */
export class AudioPlayer {
  /** @type {AudioContext | null} */
  #context = null;
  /** @type {Playback[]} The one that is playing, then those scheduled after it. */
  #playbacks = [];
  #pausedPosition = 0;
  #speed;
  #onChange;

  /**
   * @param {() => void} onChange Called when playback starts or stops.
   * @param {number} speed
   */
  constructor(onChange = () => {}, speed = 1) {
    this.#onChange = onChange;
    this.#speed = speed;
  }

  get speed() {
    return this.#speed;
  }

  get isPlaying() {
    return this.#playbacks.length > 0;
  }

  /** The autoplay policy suspends playback until the page has had a key press or a click. */
  get isAudible() {
    return this.#playbacks.length > 0 && this.#context?.state === "running";
  }

  get position() {
    if (this.#playbacks.length === 0) return this.#pausedPosition;
    const { source, start, end, startTimeSeconds } = this.#playbacks[0];
    const elapsedSeconds = source.context.currentTime - startTimeSeconds;
    return Math.min(end, Math.round(start + elapsedSeconds * SAMPLE_RATE * this.#speed));
  }

  /** The position at which the playhead will stop. */
  get stopPosition() {
    return this.isAudible ? this.#playbacks[this.#playbacks.length - 1].end : this.position;
  }

  /**
   * @param {AudioClip} clip
   * @param {number} start
   * @param {number} end
   */
  play(clip, start, end) {
    this.pause();
    this.appendClip(clip, start, end);
  }

  /**
   * Play `clip` from `start` to `end` directly after what is already scheduled, without a gap.
   * @param {AudioClip} clip
   * @param {number} start
   * @param {number} end
   * @returns {Promise<void>} Resolves when it has ended or has been stopped.
   */
  appendClip(clip, start, end) {
    // A context at the clips' sample rate is resampled once, with a better filter than a source node's.
    this.#context ??= new AudioContext({ sampleRate: SAMPLE_RATE, latencyHint: LATENCY_HINT_SECONDS });
    const context = this.#context;
    if (context.state !== "running") context.resume().then(this.#onChange);
    const source = new AudioBufferSourceNode(context, { buffer: clip.prepareBuffer(this.#speed) });
    source.connect(context.destination);
    const last = this.#playbacks.at(-1);
    const scheduledSeconds = last
      ? last.startTimeSeconds + this.#toPlaybackSeconds(last.end - last.start)
      : 0;
    source.start(
      scheduledSeconds,
      this.#toPlaybackSeconds(start - clip.start),
      this.#toPlaybackSeconds(end - start),
    );
    const startTimeSeconds = Math.max(scheduledSeconds, context.currentTime);
    const playback = { source, clip, start, end, startTimeSeconds };
    this.#playbacks.push(playback);
    this.#onChange();
    return new Promise((resolve) => {
      source.addEventListener("ended", () => {
        resolve();
        if (!this.#playbacks.includes(playback)) return;
        this.#playbacks = this.#playbacks.filter((other) => other !== playback);
        this.#pausedPosition = end;
        this.#onChange();
      });
    });
  }

  /** Stop playback, and leave the playhead at `position`. */
  pause(position = this.position) {
    for (const { source } of this.#playbacks) source.stop();
    this.#playbacks = [];
    this.#pausedPosition = position;
    this.#onChange();
  }

  /** @param {number} speed */
  setSpeed(speed) {
    const position = this.position;
    this.#speed = speed;
    const playback = this.#playbacks.at(0);
    if (playback) this.play(playback.clip, position, playback.end);
    else this.#onChange();
  }

  /** @param {number} sampleCount */
  #toPlaybackSeconds(sampleCount) {
    return Math.max(0, sampleCount) / SAMPLE_RATE / this.#speed;
  }
}
