import assert from "node:assert/strict";
import { test } from "node:test";
import {
  LEASE_RENEWAL_INTERVAL_MS,
  MAX_HISTORY_LENGTH,
  PREFETCH_COUNT,
  REFILL_DELAY_MS,
  RETRY_DELAY_MS,
  SegmentQueue,
} from "../../demo/static/js/review/segment-queue.js";
import { createSegment, useMockClock } from "./support.js";

const FILTER = { language: "en", order: "recording", second_pass: false };

/** Leases consecutive segment IDs. Its fields inject errors, delays, lost leases and new versions. */
class MockServer {
  requests = [];
  nextId = 1;
  error = null;
  clipError = null;
  responseDelay = null;
  lostIds = [];
  versions = {};

  async leaseSegments(request) {
    this.requests.push(request);
    if (this.error) throw this.error;
    const ids = Array.from({ length: request.count }, (_, index) => this.nextId + index);
    this.nextId += request.count;
    await this.responseDelay;
    return {
      segments: ids.map((id) =>
        createSegment(id, { previous_segment: { id: id - 1 }, next_segment: { id: id + 1 } }),
      ),
      after_segment_id: ids.at(-1) ?? request.after_segment_id,
      lost_segment_ids: this.lostIds,
      held_versions: request.held_segment_ids.map((id) => ({
        segment_id: id,
        version: this.versions[id] ?? null,
      })),
      remaining_count: 100,
    };
  }

  async loadClip(segment) {
    if (this.clipError) throw this.clipError;
    return { start: segment.start };
  }
}

async function startQueue(context, serverState = {}) {
  const advanceClock = useMockClock(context);
  const server = Object.assign(new MockServer(), serverState);
  const unsentIds = [];
  const queue = new SegmentQueue({
    leaseSegments: (request) => server.leaseSegments(request),
    loadClip: (segment) => server.loadClip(segment),
    getUnsentSegmentIds: () => unsentIds,
    onChange() {},
  });
  queue.isVisible = true;
  queue.restart(FILTER);
  await advanceClock();
  return { queue, server, unsentIds, advanceClock };
}

function getIds(queue) {
  return queue.entries.map((entry) => entry.id);
}

test("restart prefetches segments with their clips", async (context) => {
  const { queue } = await startQueue(context);
  assert.deepEqual(getIds(queue), [1, 2, 3, 4, 5, 6]);
  assert.ok(queue.entries.every((entry) => entry.clip.start === entry.segment.start));
  assert.deepEqual(queue.counts, { remaining_count: 100 });
});

test("advance opens the next segment before any request, and then refills", async (context) => {
  const { queue, server, advanceClock } = await startQueue(context);
  queue.advance();
  assert.equal(queue.current.id, 2);
  assert.equal(server.requests.length, 1);
  await advanceClock(REFILL_DELAY_MS);
  assert.deepEqual(getIds(queue), [2, 3, 4, 5, 6, 7]);
  assert.equal(server.requests[1].after_segment_id, 6);
});

test("a segment with an unsent submission stays leased", async (context) => {
  const { queue, server, unsentIds, advanceClock } = await startQueue(context);
  queue.advance();
  unsentIds.push(1);
  await advanceClock(REFILL_DELAY_MS);
  assert.deepEqual(server.requests[1].held_segment_ids, [2, 3, 4, 5, 6, 1]);
});

test("a skipped segment is excluded until it is reopened", async (context) => {
  const { queue, server, advanceClock } = await startQueue(context);
  queue.skip();
  await advanceClock(REFILL_DELAY_MS);
  assert.deepEqual(server.requests.at(-1).skipped_segment_ids, [1]);
  queue.reopen(queue.previous);
  await advanceClock(REFILL_DELAY_MS);
  assert.equal(queue.current.id, 1);
  assert.equal(queue.previous, undefined);
  assert.deepEqual(server.requests.at(-1).skipped_segment_ids, []);
});

test("prefetched segments that were lost or revised are dropped, but not the open one", async (context) => {
  const { queue, server } = await startQueue(context);
  server.lostIds = [1, 2];
  server.versions = { 1: "new", 4: "new" };
  await queue.refill();
  assert.deepEqual(getIds(queue), [1, 3, 5, 6]);
  assert.equal(queue.current.isLeasedElsewhere, true);
});

test("a response to a request from before a restart is ignored", async (context) => {
  const { promise, resolve } = Promise.withResolvers();
  const { queue, server, advanceClock } = await startQueue(context, { responseDelay: promise });
  queue.restart({ ...FILTER, language: "uz" });
  await advanceClock();
  assert.equal(server.requests.length, 1, "only one request is in flight at a time");
  resolve();
  await advanceClock();
  assert.equal(server.requests[1].language, "uz");
  assert.deepEqual(getIds(queue), [7, 8, 9, 10, 11, 12]);
});

test("a failed request is retried only while the tab is visible", async (context) => {
  const { queue, server, advanceClock } = await startQueue(context, { error: new Error("offline") });
  assert.equal(queue.lastError, server.error);
  await advanceClock(RETRY_DELAY_MS);
  assert.equal(server.requests.length, 2);
  queue.isVisible = false;
  await advanceClock(RETRY_DELAY_MS);
  assert.equal(server.requests.length, 2);
});

test("a clip that failed to load is loaded again", async (context) => {
  const { queue, server, advanceClock } = await startQueue(context, { clipError: new Error("offline") });
  assert.equal(queue.current.clipError, server.clipError);
  server.clipError = null;
  await advanceClock(RETRY_DELAY_MS);
  assert.ok(queue.current.clip);
  assert.equal(queue.current.clipError, null);
});

test("leases are renewed on activity after the interval, and never while idle", async (context) => {
  const { queue, server, advanceClock } = await startQueue(context);
  await advanceClock(RETRY_DELAY_MS);
  const requestCount = server.requests.length;
  queue.renewLeasesIfDue();
  await advanceClock(10 * LEASE_RENEWAL_INTERVAL_MS);
  assert.equal(server.requests.length, requestCount);
  queue.renewLeasesIfDue();
  assert.equal(server.requests.length, requestCount + 1);
  assert.equal(server.requests.at(-1).count, 0);
});

test("replaceSegments opens the new segments and updates their neighbors", async (context) => {
  const { queue } = await startQueue(context);
  queue.advance();
  const neighbors = { previous_segment: { id: 1 }, next_segment: { id: 4 } };
  queue.replaceSegments([2, 3], [createSegment(20, { text: "merged", ...neighbors })]);
  assert.deepEqual(getIds(queue), [20, 4, 5, 6]);
  assert.equal(queue.previous.segment.next_segment.text, "merged");
  assert.equal(queue.entries[1].segment.previous_segment.id, 20);
});

test("the history is bounded, and only its newest entries keep their clips", async (context) => {
  const { queue, advanceClock } = await startQueue(context);
  const passedIds = [];
  for (let count = 0; count < MAX_HISTORY_LENGTH + 3; count++) {
    passedIds.push(queue.current.id);
    queue.advance();
    await advanceClock(REFILL_DELAY_MS);
  }
  const history = passedIds.flatMap((id) => queue.findEntries(id));
  assert.equal(history.length, MAX_HISTORY_LENGTH);
  assert.deepEqual(
    history.filter((entry) => entry.clip),
    history.slice(-PREFETCH_COUNT),
  );
});
