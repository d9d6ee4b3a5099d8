// Text that has been typed but not submitted. It is written to IndexedDB on every keystroke.

/** @import { SegmentView } from "../types.js" */
/** @import { ClientIdentity } from "./client-id.js" */
/** @import { AutosaveRecord, BrowserDatabase, StoreUpdate } from "./database.js" */
import { createSegmentText } from "./database.js";

export class AutosaveStore {
  /** @type {Map<number, AutosaveRecord>} By segment ID. */
  #records = new Map();
  /** @type {string | null} */
  #login = null;
  #database;
  #client;
  #onStorageError;

  /**
   * @param {object} dependencies
   * @param {BrowserDatabase} dependencies.database
   * @param {ClientIdentity} dependencies.client
   * @param {(error: unknown) => void} dependencies.onStorageError
   */
  constructor({ database, client, onStorageError }) {
    this.#database = database;
    this.#client = client;
    this.#onStorageError = onStorageError;
  }

  /**
   * Load the records of closed tabs, and return them oldest first. Records of open tabs and of accounts
   * other than `login` stay in the database.
   * @param {string | null} login
   */
  async restore(login) {
    this.#login = login;
    const records = (await this.#database.getAll("typing"))
      .filter((record) => !this.#client.otherIds.has(record.holder))
      .filter((record) => record.login === null || record.login === login)
      .toSorted((left, right) => left.at - right.at);
    for (const record of records) this.#records.set(record.segment, record);
    return Array.from(this.#records.values());
  }

  /** @param {number} segmentId */
  getRecord(segmentId) {
    return this.#records.get(segmentId);
  }

  /**
   * Return the unsubmitted text of `segment`, or else its stored text.
   * @param {SegmentView} segment
   */
  getText(segment) {
    return this.#getEdit(segment)?.text ?? segment.text;
  }

  /**
   * Return the version on which a submission for `segment` is based. Unsubmitted text keeps the version
   * at which editing began, so that it conflicts with a newer revision instead of overwriting it.
   * @param {SegmentView} segment
   */
  getBaseVersion(segment) {
    const record = this.#getEdit(segment);
    return record ? record.base : segment.version;
  }

  /**
   * Store `text`, or delete the segment's record if `text` equals its stored text.
   * @param {SegmentView} segment
   * @param {string} text
   */
  saveText(segment, text, base = this.getBaseVersion(segment)) {
    if (text === segment.text) {
      this.discard(segment.id);
      return;
    }
    const deletePreviousRecord = this.detach(segment.id); // it may be stored under another client ID
    const record = {
      ...createSegmentText(segment, { text, base, login: this.#login }),
      holder: this.#client.id,
      at: Date.now(),
    };
    this.#records.set(segment.id, record);
    this.#write((stores) => {
      deletePreviousRecord(stores);
      stores.typing.put(record);
    });
  }

  /**
   * Base any unsubmitted text on `segment.version`, after this reviewer has created that version.
   * @param {SegmentView} segment
   */
  rebase(segment) {
    const record = this.#getEdit(segment);
    if (record) this.saveText(segment, record.text, segment.version);
  }

  /**
   * Remove a record from memory, and return the update that deletes it from the database, so that the
   * caller can apply it in the transaction that stores the submission.
   * @param {number} segmentId
   * @returns {StoreUpdate}
   */
  detach(segmentId) {
    const record = this.#records.get(segmentId);
    this.#records.delete(segmentId);
    return ({ typing }) => {
      if (record) typing.delete([record.holder, segmentId]);
    };
  }

  /** @param {number} segmentId */
  discard(segmentId) {
    this.#write(this.detach(segmentId));
  }

  /**
   * Return the record of `segment`, unless it is for another data directory or changes nothing.
   * @param {SegmentView} segment
   */
  #getEdit(segment) {
    const record = this.#records.get(segment.id);
    return record?.key === segment.key && record.text !== segment.text ? record : undefined;
  }

  /** @param {StoreUpdate} update */
  #write(update) {
    this.#database.write(update).catch(this.#onStorageError);
  }
}
