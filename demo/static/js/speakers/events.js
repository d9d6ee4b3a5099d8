// Tells the speaker panel that the segment editor has changed a speaker.

const speakerEvents = new EventTarget();

export function notifySpeakerChange() {
  speakerEvents.dispatchEvent(new Event("change"));
}

/**
 * @param {() => void} onChange
 * @param {AbortSignal} signal
 */
export function observeSpeakerChanges(onChange, signal) {
  speakerEvents.addEventListener("change", onChange, { signal });
}
