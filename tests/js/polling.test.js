import assert from "node:assert/strict";
import { test } from "node:test";
import { createPoller } from "../../demo/static/js/lib/polling.js";
import { useMockClock } from "./support.js";

const INTERVAL_MS = 100;

test("polling stops when the poll function returns null", async (context) => {
  const advanceClock = useMockClock(context);
  const delays = [INTERVAL_MS, INTERVAL_MS, null];
  const poll = context.mock.fn(async () => delays.shift());
  createPoller(poll, new AbortController().signal)();
  for (let count = 0; count < 5; count++) await advanceClock(INTERVAL_MS);
  assert.equal(poll.mock.callCount(), 3);
});

test("a restart marks the poll in flight as stale, and leaves one loop until the abort", async (context) => {
  const advanceClock = useMockClock(context);
  const controller = new AbortController();
  const staleFlags = [];
  const startPolling = createPoller(async (isStale) => {
    await Promise.resolve();
    staleFlags.push(isStale());
    return INTERVAL_MS;
  }, controller.signal);
  startPolling();
  startPolling();
  await advanceClock(INTERVAL_MS);
  controller.abort();
  await advanceClock(INTERVAL_MS);
  assert.deepEqual(staleFlags, [true, false, false]);
});
