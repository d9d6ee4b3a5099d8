// Microphone capture as 16 kHz mono chunks.

import { SAMPLE_RATE } from "../constants.js";

// The browser's voice processing is tuned for calls, and removes parts of speech.
const AUDIO_CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/** @type {Record<string, string>} */
const ERROR_MESSAGES = {
  NotAllowedError: "The microphone is blocked. Allow it in the browser's settings for this site.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone cannot be read. Another program may be using it.",
};

/**
 * Start capturing, and return a function that releases the microphone.
 * @param {(chunk: Int16Array<ArrayBuffer>) => void} onChunk
 * @param {() => void} onEnded Called if the device is removed.
 */
export async function openMicrophone(onChunk, onEnded) {
  if (!navigator.mediaDevices)
    throw new Error("Browsers allow the microphone only over HTTPS or on localhost.");
  const context = new AudioContext({ sampleRate: SAMPLE_RATE });
  /** @type {MediaStreamTrack[]} */
  let tracks = [];
  const release = () => {
    for (const track of tracks) track.stop();
    context.close();
  };
  try {
    await context.audioWorklet.addModule(new URL("capture-worklet.js", import.meta.url));
    const stream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS });
    tracks = stream.getTracks();
    tracks[0].addEventListener("ended", onEnded);
    const node = new AudioWorkletNode(context, "capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit",
    });
    node.port.onmessage = ({ data }) => onChunk(data);
    context.createMediaStreamSource(stream).connect(node);
    return release;
  } catch (error) {
    release();
    const message = error instanceof DOMException && ERROR_MESSAGES[error.name];
    throw message ? new Error(message) : error;
  }
}
