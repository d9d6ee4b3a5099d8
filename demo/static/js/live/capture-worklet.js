// An AudioWorklet that posts its mono input as chunks of 16-bit samples.

const CHUNK_SAMPLES = 1024; // 64 ms at 16 kHz
const INT16_SCALE = 32768;

// TypeScript's DOM library does not declare the worklet's global scope.
const { AudioWorkletProcessor, registerProcessor } =
  /** @type {{AudioWorkletProcessor: new () => {port: MessagePort}, registerProcessor: Function}} */ (
    /** @type {unknown} */ (globalThis)
  );

class CaptureProcessor extends AudioWorkletProcessor {
  #chunk = new Int16Array(CHUNK_SAMPLES);
  #sampleCount = 0;

  /** @param {Float32Array[][]} inputs */
  process([channels]) {
    for (const sample of channels[0] ?? []) {
      const value = Math.round(sample * INT16_SCALE);
      this.#chunk[this.#sampleCount++] = Math.max(-INT16_SCALE, Math.min(INT16_SCALE - 1, value));
      if (this.#sampleCount === CHUNK_SAMPLES) {
        this.port.postMessage(this.#chunk);
        this.#sampleCount = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", CaptureProcessor);
