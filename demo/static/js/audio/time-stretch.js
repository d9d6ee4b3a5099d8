// Time stretching without a pitch change, by waveform-similarity overlap-add (WSOLA).

const HOP_SAMPLES = 256;
const FRAME_SAMPLES = 2 * HOP_SAMPLES; // 32 ms, with 50% overlap
const SEARCH_RADIUS_SAMPLES = 128; // ±8 ms spans a pitch period of any voice
const HANN_WINDOW = Float32Array.from(
  { length: FRAME_SAMPLES },
  (_, index) => Math.sin((Math.PI * index) / FRAME_SAMPLES) ** 2,
);

/**
 * Return `input` played `speed` times as fast.
 * @param {Float32Array<ArrayBuffer>} input
 * @param {number} speed
 */
export function stretchTime(input, speed) {
  if (speed === 1) return input;
  const output = new Float32Array(Math.ceil(input.length / speed));
  const maxFrameStart = input.length - FRAME_SAMPLES;
  if (maxFrameStart <= 0) return output;
  let inputStart = 0;
  for (let outputStart = 0; outputStart + FRAME_SAMPLES <= output.length; outputStart += HOP_SAMPLES) {
    if (outputStart > 0) {
      const continuationStart = Math.min(inputStart + HOP_SAMPLES, maxFrameStart);
      const nominalStart = Math.min(Math.round(outputStart * speed), maxFrameStart);
      inputStart = findMostSimilarFrame(input, continuationStart, nominalStart);
    }
    for (let index = 0; index < FRAME_SAMPLES; index++) {
      output[outputStart + index] += input[inputStart + index] * HANN_WINDOW[index];
    }
  }
  return output;
}

/**
 * Return the frame start near `nominalStart` that correlates best with the frame at `continuationStart`,
 * which is the one that follows the previous frame in the input. Both loops are subsampled for speed.
 * @param {Float32Array} input
 * @param {number} continuationStart
 * @param {number} nominalStart
 */
function findMostSimilarFrame(input, continuationStart, nominalStart) {
  const minStart = Math.max(0, nominalStart - SEARCH_RADIUS_SAMPLES);
  const maxStart = Math.min(input.length - FRAME_SAMPLES, nominalStart + SEARCH_RADIUS_SAMPLES);
  let bestStart = nominalStart;
  let bestCorrelation = -Infinity;
  for (let start = minStart; start <= maxStart; start += 2) {
    let correlation = 0;
    for (let index = 0; index < HOP_SAMPLES; index += 4) {
      correlation += input[start + index] * input[continuationStart + index];
    }
    if (correlation > bestCorrelation) {
      bestStart = start;
      bestCorrelation = correlation;
    }
  }
  return bestStart;
}
