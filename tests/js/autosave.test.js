import assert from "node:assert/strict";
import { test } from "node:test";
import { AutosaveStore } from "../../demo/static/js/sync/autosave.js";
import { createSegment, openEmptyDatabase, rethrowError, useMockClock } from "./support.js";

async function openAutosave(database, { clientId = "tab", otherIds = [], login = null } = {}) {
  const client = { id: clientId, otherIds: new Set(otherIds) };
  const autosave = new AutosaveStore({ database, client, onStorageError: rethrowError });
  const records = await autosave.restore(login);
  return { autosave, restoredTexts: records.map((record) => record.text) };
}

test("each edit is stored under the released field names", async (context) => {
  const database = await openEmptyDatabase();
  useMockClock(context);
  const { autosave } = await openAutosave(database, { login: "first" });
  const segment = createSegment(1, { version: "v1" });
  autosave.saveText(segment, "draft a");
  autosave.saveText(segment, "draft ab");
  assert.deepEqual(await database.getAll("typing"), [
    {
      holder: "tab",
      login: "first",
      segment: 1,
      base: "v1",
      key: "key-1",
      name: "talk.wav",
      start: 16_000,
      language: "en",
      text: "draft ab",
      at: Date.now(),
    },
  ]);
});

test("an emptied text is an edit, and the stored text is not", async () => {
  const database = await openEmptyDatabase();
  const { autosave } = await openAutosave(database);
  const segment = createSegment(1);
  autosave.saveText(segment, "");
  assert.equal(autosave.getText(segment), "");
  autosave.saveText(segment, segment.text);
  assert.deepEqual(await database.getAll("typing"), []);
});

test("restore returns the records of closed tabs, oldest first", async (context) => {
  const database = await openEmptyDatabase();
  const advanceClock = useMockClock(context);
  const closedTab = await openAutosave(database, { clientId: "closed" });
  const openTab = await openAutosave(database, { clientId: "open" });
  closedTab.autosave.saveText(createSegment(2), "older");
  await advanceClock(1);
  closedTab.autosave.saveText(createSegment(1), "newer");
  openTab.autosave.saveText(createSegment(3), "still being edited");
  const { restoredTexts } = await openAutosave(database, { otherIds: ["open"] });
  assert.deepEqual(restoredTexts, ["older", "newer"]);
});

test("text typed under one login is restored only for that login", async () => {
  const database = await openEmptyDatabase();
  const { autosave } = await openAutosave(database, { login: "first" });
  autosave.saveText(createSegment(1), "private");
  assert.deepEqual((await openAutosave(database, { login: "second" })).restoredTexts, []);
  assert.deepEqual((await openAutosave(database, { login: "first" })).restoredTexts, ["private"]);
});

test("editing a closed tab's record replaces it", async () => {
  const database = await openEmptyDatabase();
  const segment = createSegment(1);
  (await openAutosave(database, { clientId: "closed" })).autosave.saveText(segment, "before");
  (await openAutosave(database, { clientId: "new" })).autosave.saveText(segment, "after");
  const records = await database.getAll("typing");
  assert.deepEqual(
    records.map(({ holder, text }) => [holder, text]),
    [["new", "after"]],
  );
});

test("an edit keeps its base version until it is rebased", async () => {
  const { autosave } = await openAutosave(await openEmptyDatabase());
  autosave.saveText(createSegment(1, { version: "v1" }), "mine");
  const revisedSegment = createSegment(1, { version: "v2", text: "revised" });
  autosave.saveText(revisedSegment, "mine, continued");
  assert.equal(autosave.getBaseVersion(revisedSegment), "v1");
  autosave.rebase(revisedSegment);
  assert.equal(autosave.getBaseVersion(revisedSegment), "v2");
  assert.equal(autosave.getText(revisedSegment), "mine, continued");
});

test("an edit that equals the newer revision is based on that revision", async () => {
  const { autosave } = await openAutosave(await openEmptyDatabase());
  autosave.saveText(createSegment(1, { version: "v1" }), "same");
  assert.equal(autosave.getBaseVersion(createSegment(1, { version: "v2", text: "same" })), "v2");
});

test("a record from another data directory is not applied to a segment with its ID", async () => {
  const { autosave } = await openAutosave(await openEmptyDatabase());
  autosave.saveText(createSegment(1, { version: "v1" }), "mine");
  const unrelatedSegment = createSegment(1, { key: "another key" });
  assert.equal(autosave.getText(unrelatedSegment), "draft");
  assert.equal(autosave.getBaseVersion(unrelatedSegment), null);
});

test("detach keeps the stored record until its update is applied", async () => {
  const database = await openEmptyDatabase();
  const { autosave } = await openAutosave(database);
  autosave.saveText(createSegment(1), "mine");
  const deleteRecord = autosave.detach(1);
  assert.equal(autosave.getRecord(1), undefined);
  assert.equal((await database.getAll("typing")).length, 1);
  await database.write(deleteRecord);
  assert.deepEqual(await database.getAll("typing"), []);
});
