// The ID under which this browser tab holds leases. A new tab reuses the ID of a closed one, and so
// inherits its leases.

import { loadPreference, savePreference } from "../lib/preferences.js";
import { sleep } from "../lib/timers.js";
import { generateId } from "./database.js";

const TAB_DISCOVERY_TIMEOUT_MS = 200;
const MAX_STORED_CLIENT_IDS = 10;
const CHANNEL_NAME = "earmark-tabs";
const DISCOVERY_REQUEST = "who"; // every other message on the channel is a client ID
const SESSION_STORAGE_KEY = "earmark.holder";

/**
 * @typedef {object} ClientIdentity
 * @property {string} id Changes if another tab turns out to use the same ID.
 * @property {Set<string>} otherIds The IDs of the other tabs of this browser.
 */

/**
 * @param {AbortSignal} signal Stops responding to other tabs.
 * @returns {Promise<ClientIdentity>}
 */
export async function acquireClientIdentity(signal) {
  /** @type {ClientIdentity} */
  const identity = { id: "", otherIds: new Set() };
  const channel = new BroadcastChannel(CHANNEL_NAME);
  signal.addEventListener("abort", () => channel.close());
  channel.addEventListener("message", ({ data }) => {
    if (data === DISCOVERY_REQUEST) {
      if (identity.id) channel.postMessage(identity.id);
      return;
    }
    // The IDs collide if this tab was suspended during the other tab's discovery request.
    if (data === identity.id) identity.id = generateId();
    identity.otherIds.add(data);
  });
  channel.postMessage(DISCOVERY_REQUEST);
  await sleep(TAB_DISCOVERY_TIMEOUT_MS);

  const storedIds = loadPreference("holders") ?? [];
  const candidateIds = [sessionStorage.getItem(SESSION_STORAGE_KEY), ...storedIds];
  identity.id = candidateIds.find((id) => id && !identity.otherIds.has(id)) ?? generateId();
  if (!signal.aborted) channel.postMessage(identity.id);
  sessionStorage.setItem(SESSION_STORAGE_KEY, identity.id);
  savePreference("holders", Array.from(new Set([identity.id, ...storedIds])).slice(0, MAX_STORED_CLIENT_IDS));
  return identity;
}
