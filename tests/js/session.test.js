import assert from "node:assert/strict";
import { test } from "node:test";
import { MAX_BODY_BYTES } from "../../demo/static/js/constants.js";
import { ConnectionError, RpcError } from "../../demo/static/js/lib/rpc.js";
import { QueueEntry } from "../../demo/static/js/review/segment-queue.js";
import { ReviewSession } from "../../demo/static/js/review/session.js";
import { SyncStores } from "../../demo/static/js/sync/stores.js";
import { createSegment, openEmptyDatabase, rethrowError, useMockClock } from "./support.js";

/** `handlers` maps RPC methods to mock implementations. With no filter, the queue makes no requests. */
function createSession(database, handlers = {}) {
  return new ReviewSession({
    callRpc: async (method, params) => handlers[method](params),
    stores: new SyncStores(database, { id: "tab", otherIds: new Set() }),
    getEnteredName: () => "first",
    loadClip: async () => ({}),
    onChange() {},
    onStorageError: rethrowError,
  });
}

async function openSegment(context, handlers) {
  const database = await openEmptyDatabase();
  const advanceClock = useMockClock(context);
  const session = createSession(database, handlers);
  const entry = new QueueEntry(createSegment(1, { version: "v1" }));
  session.queue.restart(null, { entries: [entry] });
  return { session, entry, database, advanceClock };
}

function acceptText(session, text) {
  session.submitDecision(session.queue.current, { action: "accept", text, note: "", editingSeconds: 2 });
}

function rejectAsStale({ submissions }) {
  const current_revision = { text: "server text", version: "v2" };
  return submissions.map(() => ({
    conflict: { reason: "stale_version", reviewer: "other", current_revision },
  }));
}

test("a decision moves the text from the autosave store to the outbox", async (context) => {
  const { session, entry, database } = await openSegment(context);
  session.autosave.saveText(entry.segment, "mine");
  acceptText(session, "mine");
  const [record] = await database.getAll("saves");
  assert.partialDeepStrictEqual(record, { segment: 1, base: "v1", text: "mine", seconds: 2 });
  assert.deepEqual(await database.getAll("typing"), []);
  assert.partialDeepStrictEqual(entry.segment, { version: record.token, status: "corrected", text: "mine" });
});

test("undo chains on the decision's version, and keeps the text as an unsubmitted edit", async (context) => {
  const { session, entry } = await openSegment(context);
  acceptText(session, "mine");
  session.undoLastAction();
  const [decision, undo] = session.outbox.pendingRecords;
  assert.partialDeepStrictEqual(undo, { action: "undo", base: decision.token, undoes: decision.token });
  assert.equal(session.queue.current, entry);
  assert.partialDeepStrictEqual(entry.segment, { status: "new", text: "draft" });
  assert.equal(session.autosave.getText(entry.segment), "mine");
  assert.equal(session.autosave.getBaseVersion(entry.segment), undo.token);
  assert.throws(() => session.undoLastAction(), /nothing to undo/);
});

test("keeping the local text rebases later edits on the resubmission", async (context) => {
  const { session, entry, advanceClock } = await openSegment(context, { submit_reviews: rejectAsStale });
  acceptText(session, "mine");
  session.autosave.saveText(entry.segment, "mine, continued");
  await advanceClock();
  session.resolveConflict(session.outbox.conflictedRecords[0], "local");
  const [resubmission] = session.outbox.pendingRecords;
  assert.equal(resubmission.base, "v2");
  assert.equal(session.autosave.getBaseVersion(entry.segment), resubmission.token);
});

test("keeping the server's text replaces the open segment's text and version", async (context) => {
  const { session, entry, advanceClock } = await openSegment(context, { submit_reviews: rejectAsStale });
  acceptText(session, "mine");
  session.queue.reopen(entry);
  session.autosave.saveText(entry.segment, "mine, continued");
  await advanceClock();
  session.resolveConflict(session.outbox.conflictedRecords[0], "server");
  assert.equal(session.autosave.getText(entry.segment), "server text");
  assert.equal(session.autosave.getBaseVersion(entry.segment), "v2");
  assert.throws(() => session.undoLastAction(), /nothing to undo/);
});

test("autosaved text whose segment is gone becomes a conflict", async (context) => {
  const { session, entry, database } = await openSegment(context);
  session.autosave.saveText(entry.segment, "mine");
  const newPage = createSession(database, { open_segment: () => rethrowError(new RpcError("Deleted.")) });
  await newPage.start(() => null, null);
  assert.partialDeepStrictEqual(newPage.outbox.conflictedRecords, [
    { text: "mine", refusal: { why: "Deleted.", theirs: null } },
  ]);
  assert.deepEqual(await database.getAll("typing"), []);
});

test("autosaved text stays stored while the server is unreachable", async (context) => {
  const { session, entry, database } = await openSegment(context);
  session.autosave.saveText(entry.segment, "mine");
  const newPage = createSession(database, { open_segment: () => rethrowError(new ConnectionError()) });
  await assert.rejects(
    newPage.start(() => null, null),
    ConnectionError,
  );
  assert.equal((await database.getAll("typing")).length, 1);
  assert.deepEqual(newPage.outbox.conflictedRecords, []);
});

test("a submission over the request limit becomes a conflict without being sent", async (context) => {
  const { session, advanceClock } = await openSegment(context);
  acceptText(session, "x".repeat(MAX_BODY_BYTES));
  await advanceClock();
  assert.match(session.outbox.conflictedRecords[0].refusal.why, /too long/);
  assert.deepEqual(session.outbox.pendingRecords, []);
});
