import assert from "node:assert/strict";
import { test } from "node:test";
import { VISITOR_MAX_BODY_BYTES } from "../../demo/static/js/constants.js";
import { RpcError } from "../../demo/static/js/lib/rpc.js";
import { MAX_BATCH_SIZE, Outbox, RETRY_DELAY_MS } from "../../demo/static/js/sync/outbox.js";
import { openEmptyDatabase, rethrowError, useMockClock } from "./support.js";

const STALE_VERSION = {
  reason: "stale_version",
  reviewer: "other",
  current_revision: { text: "server text", version: "server-version" },
};

function createSubmission(text, overrides = {}) {
  return { segment: 1, key: "key-1", base: null, login: null, action: "accept", text, ...overrides };
}

/** Return an outbox, and a mock server whose `error` and `conflict` fields decide its responses. */
function createOutbox(database, onStorageError = rethrowError) {
  const server = { batches: [], error: null, conflict: null };
  async function submitBatch(batch) {
    server.batches.push(structuredClone(batch));
    if (server.error) throw server.error;
    return batch.map(({ token }) => ({ idempotency_key: token, conflict: server.conflict }));
  }
  return { server, outbox: new Outbox({ database, submitBatch, onChange() {}, onStorageError }) };
}

async function setUpOutbox(context) {
  const database = await openEmptyDatabase();
  return { database, advanceClock: useMockClock(context), ...createOutbox(database) };
}

function getTexts(records) {
  return records.map((record) => record.text);
}

test("a submission is stored before it is sent, and deleted once it is saved", async (context) => {
  const { outbox, server, database, advanceClock } = await setUpOutbox(context);
  const token = outbox.add(createSubmission("one"));
  assert.deepEqual(await database.getAll("saves"), [{ ...createSubmission("one"), token, made: Date.now() }]);
  assert.equal(server.batches.length, 0);
  await advanceClock();
  assert.deepEqual(server.batches.map(getTexts), [["one"]]);
  assert.deepEqual(await database.getAll("saves"), []);
  assert.equal(outbox.savedCount, 1);
});

test("a failed request is retried with the same idempotency key", async (context) => {
  const { outbox, server, database, advanceClock } = await setUpOutbox(context);
  server.error = new Error("offline");
  const token = outbox.add(createSubmission("one"));
  await advanceClock();
  assert.equal(outbox.lastError, server.error);
  assert.equal((await database.getAll("saves")).length, 1);
  server.error = null;
  await advanceClock(RETRY_DELAY_MS);
  assert.deepEqual(
    server.batches.flat().map((record) => record.token),
    [token, token],
  );
  assert.equal(outbox.lastError, null);
  assert.deepEqual(outbox.pendingRecords, []);
});

test("a new page sends stored records in order and in bounded batches", async (context) => {
  const { outbox, server, database, advanceClock } = await setUpOutbox(context);
  server.error = new Error("offline");
  const texts = Array.from({ length: MAX_BATCH_SIZE + 5 }, (_, index) => `text ${index}`);
  for (const text of texts) {
    outbox.add(createSubmission(text));
    context.mock.timers.setTime(Date.now() - 1); // the order must not depend on the clock
  }
  const newPage = createOutbox(database);
  await newPage.outbox.restore();
  await advanceClock();
  await advanceClock();
  assert.deepEqual(newPage.server.batches.map(getTexts), [
    texts.slice(0, MAX_BATCH_SIZE),
    texts.slice(MAX_BATCH_SIZE),
  ]);
});

test("a conflict is stored under the released field names, and is not sent again", async (context) => {
  const { outbox, server, database, advanceClock } = await setUpOutbox(context);
  server.conflict = STALE_VERSION;
  outbox.add(createSubmission("mine"));
  await advanceClock();
  const newPage = createOutbox(database);
  await newPage.outbox.restore();
  await advanceClock(RETRY_DELAY_MS);
  assert.deepEqual(newPage.outbox.conflictedRecords[0].refusal, {
    why: "other changed this segment first.",
    theirs: STALE_VERSION.current_revision,
  });
  assert.equal(server.batches.length, 1);
  assert.deepEqual(newPage.server.batches, []);
  assert.equal(outbox.savedCount, 0);
});

test("resubmit sends the text with a new key, the server's version and the current login", async (context) => {
  const { outbox, server, database, advanceClock } = await setUpOutbox(context);
  server.conflict = STALE_VERSION;
  const rejectedToken = outbox.add(createSubmission("mine"));
  await advanceClock();
  server.conflict = null;
  const token = outbox.resubmit(outbox.conflictedRecords[0], "first", "first");
  await advanceClock();
  const expected = createSubmission("mine", { base: "server-version", login: "first", reviewer: "first" });
  assert.notEqual(token, rejectedToken);
  assert.deepEqual(server.batches[1], [{ ...expected, token, made: Date.now() }]);
  assert.deepEqual(await database.getAll("saves"), []);
});

test("discard deletes a conflicted record", async (context) => {
  const { outbox, server, database, advanceClock } = await setUpOutbox(context);
  server.conflict = STALE_VERSION;
  outbox.add(createSubmission("mine"));
  await advanceClock();
  outbox.discard(outbox.conflictedRecords[0]);
  assert.deepEqual(outbox.conflictedRecords, []);
  assert.deepEqual(await database.getAll("saves"), []);
});

test("a rejected submission and its undo produce one conflict", async (context) => {
  const { outbox, server, advanceClock } = await setUpOutbox(context);
  server.conflict = STALE_VERSION;
  const token = outbox.add(createSubmission("mine"));
  outbox.add(createSubmission("draft", { action: "undo", base: token, undoes: token }));
  await advanceClock();
  assert.deepEqual(getTexts(outbox.conflictedRecords), ["mine"]);
  assert.deepEqual(outbox.pendingRecords, []);
});

test("flush rejects while the server is unreachable, and resolves after it responds", async (context) => {
  const { outbox, server, advanceClock } = await setUpOutbox(context);
  server.error = new Error("offline");
  outbox.add(createSubmission("one"));
  await advanceClock();
  await Promise.all([assert.rejects(outbox.flush(), /offline/), advanceClock(RETRY_DELAY_MS / 2)]);
  server.error = null;
  outbox.add(createSubmission("two"));
  await advanceClock(RETRY_DELAY_MS);
  outbox.add(createSubmission("three"));
  await Promise.all([outbox.flush(), advanceClock()]);
  assert.equal(outbox.savedCount, 3);
});

test("a storage failure is reported, and the submission is still sent", async (context) => {
  const advanceClock = useMockClock(context);
  const errors = [];
  const fullDatabase = { write: () => Promise.reject(new Error("quota exceeded")) };
  const { outbox } = createOutbox(fullDatabase, (error) => errors.push(error.message));
  outbox.add(createSubmission("one"));
  await advanceClock();
  assert.equal(errors[0], "quota exceeded");
  assert.equal(outbox.savedCount, 1);
});

test("a lone surrogate is replaced before it is sent", async (context) => {
  const { outbox, server, advanceClock } = await setUpOutbox(context);
  outbox.add(createSubmission("a\ud800b"));
  await advanceClock();
  assert.deepEqual(server.batches.map(getTexts), [["a\ufffdb"]]);
});

test("a batch is divided to fit the smallest request limit", async (context) => {
  const { outbox, server, advanceClock } = await setUpOutbox(context);
  for (let index = 0; index < 3; index++)
    outbox.add(createSubmission("x".repeat(VISITOR_MAX_BODY_BYTES / 3)));
  await advanceClock();
  assert.deepEqual(
    server.batches.map((batch) => batch.length),
    [2, 1],
  );
});

test("submissions of an ended login do not block the others", async (context) => {
  const { outbox, server, advanceClock } = await setUpOutbox(context);
  server.error = new RpcError("Sign in again.");
  outbox.add(createSubmission("earlier", { login: "first" }));
  outbox.add(createSubmission("later"));
  await advanceClock();
  await advanceClock(RETRY_DELAY_MS);
  assert.deepEqual(server.batches.map(getTexts), [["earlier"], ["later"]]);
});

test("a rejected approval is resubmitted as a correction", async (context) => {
  const { outbox, server, advanceClock } = await setUpOutbox(context);
  server.conflict = { ...STALE_VERSION, reason: "own_correction" };
  outbox.add(createSubmission("mine", { action: "approve" }));
  await advanceClock();
  outbox.resubmit(outbox.conflictedRecords[0], null, "Ann");
  assert.partialDeepStrictEqual(outbox.pendingRecords, [{ action: "accept", text: "mine" }]);
});

test("a batch has one reviewer's records, and the order is kept", async (context) => {
  const { outbox, server, advanceClock } = await setUpOutbox(context);
  for (const reviewer of ["Ann", "Ann", "Bob", "Ann"]) outbox.add(createSubmission("text", { reviewer }));
  await advanceClock();
  const reviewers = server.batches.map((batch) => batch.map(({ reviewer }) => reviewer));
  assert.deepEqual(reviewers, [["Ann", "Ann"], ["Bob"], ["Ann"]]);
});
