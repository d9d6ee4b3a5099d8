// Factories and timing helpers for the JS unit tests.

import { IDBFactory } from "fake-indexeddb";
import { BrowserDatabase } from "../../demo/static/js/sync/database.js";

const EVENT_LOOP_TURN_COUNT = 30; // more than any chain of fake IndexedDB callbacks in these tests

/** Open the database of a new browser profile. */
export function openEmptyDatabase() {
  globalThis.indexedDB = new IDBFactory();
  return BrowserDatabase.open();
}

export function createSegment(id, overrides = {}) {
  return {
    id,
    key: `key-${id}`,
    version: null,
    status: "new",
    text: "draft",
    start: 16_000 * id,
    end: 16_000 * (id + 1),
    language: "en",
    recording_id: 1,
    recording_name: "talk.wav",
    drafts: [],
    decision: null,
    author: null,
    previous_segment: null,
    next_segment: null,
    ...overrides,
  };
}

/** Replace `setTimeout` and `Date`, and return a function that advances them and runs pending callbacks. */
export function useMockClock(context) {
  context.mock.timers.enable({ apis: ["setTimeout", "Date"], now: 1_000_000 });
  return async function advanceClock(durationMs = 0) {
    await runPendingCallbacks();
    context.mock.timers.tick(durationMs);
    await runPendingCallbacks();
  };
}

async function runPendingCallbacks() {
  for (let turn = 0; turn < EVENT_LOOP_TURN_COUNT; turn++) await new Promise(setImmediate);
}

export function rethrowError(error) {
  throw error;
}
