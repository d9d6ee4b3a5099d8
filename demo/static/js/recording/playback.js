// Playback on the recording page. It continues past the open segment, unless a command opened that segment.

/** @import { Span } from "../audio/samples.js" */
/** @import { QueueEntry } from "../review/segment-queue.js" */
/** @import { RecordingQueue } from "./recording-queue.js" */
import { StreamPlayer } from "../audio/stream-player.js";
import { REWIND_SAMPLES, SegmentPlayback } from "../review/playback.js";

export class RecordingPlayback extends SegmentPlayback {
  #queue;

  /**
   * @param {HTMLElement} root
   * @param {RecordingQueue} queue
   * @param {{onResize: (span: Span) => void, onChange: () => void, onError: (error: unknown) => void}} callbacks
   */
  constructor(root, queue, { onResize, onChange, onError }) {
    /** @type {StreamPlayer[]} `super` calls the factory before `this` exists. */
    const createdPlayers = [];
    super(root, onResize, (renderControls, speed) => {
      const handleChange = () => {
        renderControls();
        onChange();
      };
      createdPlayers.push(new StreamPlayer(handleChange, speed, onError));
      return createdPlayers[0];
    });
    /** @readonly */
    this.player = createdPlayers[0];
    this.#queue = queue;
  }

  /**
   * @override
   * @param {QueueEntry | undefined} entry
   */
  setEntry(entry) {
    super.setEntry(entry, { autoplay: false }); // playback does not wait for the entry's own clip
  }

  /**
   * @override
   * @param {QueueEntry | undefined} entry
   */
  handleNewEntry(entry) {
    if (!this.#queue.shouldPlayCurrent) return;
    if (entry && this.#queue.isVisible) this.replay();
    else this.pause();
  }

  /**
   * @override
   * @param {number} sample
   */
  playFrom(sample) {
    const segmentEnd = this.#queue.current?.segment.end ?? 0;
    this.player.playRange(sample, sample < segmentEnd ? segmentEnd : undefined);
  }

  /** @override */
  rewind() {
    const start = this.position - REWIND_SAMPLES;
    const isAtSegmentEnd = this.position === this.#queue.current?.segment.end;
    if (isAtSegmentEnd) this.playFrom(start);
    else this.player.playRange(start);
  }

  /** @override */
  togglePlayback() {
    if (this.player.isPlaying) this.pause();
    else this.player.playRange(this.position < this.player.sampleCount ? this.position : 0);
  }
}
