// The IndexedDB database that holds a reviewer's work until the server has it. localStorage is not used,
// because it can lose the last seconds of writes in a crash.
//
// Browsers already hold records, so the names of the database, its stores and their fields must not change.

/** @import { CurrentRevision, ReviewAction } from "../types.js" */

const DATABASE_NAME = "earmark";
const DATABASE_VERSION = 1;

/**
 * The fields of both record types: a text, and the segment that it is for.
 * @typedef {object} SegmentText
 * @property {number} segment The segment ID.
 * @property {string} key The segment's key, which unlike its ID is unique across data directories.
 * @property {string | null} base The segment version on which the text is based.
 * @property {string | null} login The account under which the text was typed.
 * @property {string} name The recording name, for display in a conflict.
 * @property {number} start The segment's first sample, for display in a conflict.
 * @property {string} language
 * @property {string} text
 */

/**
 * A conflict as it is stored: `why` is the message, and `theirs` is the revision on the server.
 * `isCheckRejected` marks an approval or a send-back that can be resubmitted only as a correction.
 * @typedef {{why: string, theirs: CurrentRevision | null, isCheckRejected?: boolean}} StoredConflict
 */

/**
 * `seconds` is the editing time, and `undoes` is the idempotency key of the submission to undo.
 * `reviewer` is the name at the time of the decision. Records of the first release do not have it.
 * @typedef {{action: ReviewAction, reviewer?: string, note?: string, seconds?: number, undoes?: string}} Action
 * @typedef {SegmentText & Action} Submission
 */

/**
 * A record of the `saves` store. `token` is the idempotency key, which becomes the segment's version.
 * `made` is the creation time in ms. `refusal` is set once the server has reported a conflict.
 * @typedef {Submission & {token: string, made: number, refusal?: StoredConflict}} OutboxRecord
 */

/**
 * A record of the `typing` store. `holder` is the client ID, and `at` is the time of the last edit in ms.
 * @typedef {SegmentText & {holder: string, at: number}} AutosaveRecord
 */

/** @typedef {(stores: {saves: IDBObjectStore, typing: IDBObjectStore}) => void} StoreUpdate */

/**
 * @template Result
 * @param {IDBRequest<Result>} request
 * @returns {Promise<Result>}
 */
function waitForRequest(request) {
  return new Promise((resolve, reject) => {
    request.addEventListener("success", () => resolve(request.result));
    request.addEventListener("error", () => reject(request.error));
  });
}

export class BrowserDatabase {
  #connection;

  static async open() {
    const request = indexedDB.open(DATABASE_NAME, DATABASE_VERSION);
    request.addEventListener("upgradeneeded", () => {
      request.result.createObjectStore("saves", { keyPath: "token" });
      request.result.createObjectStore("typing", { keyPath: ["holder", "segment"] });
    });
    return new BrowserDatabase(await waitForRequest(request));
  }

  /** @param {IDBDatabase} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  /**
   * @template {"saves" | "typing"} StoreName
   * @param {StoreName} storeName
   * @returns {Promise<{saves: OutboxRecord, typing: AutosaveRecord}[StoreName][]>}
   */
  getAll(storeName) {
    return waitForRequest(this.#connection.transaction(storeName).objectStore(storeName).getAll());
  }

  /**
   * Apply `update` to both stores in one transaction. Resolves once it has been flushed to disk.
   * @param {StoreUpdate} update
   * @returns {Promise<void>}
   */
  write(update) {
    return new Promise((resolve, reject) => {
      const transaction = this.#connection.transaction(["saves", "typing"], "readwrite", {
        durability: "strict",
      });
      transaction.addEventListener("complete", () => resolve());
      transaction.addEventListener("abort", () => reject(transaction.error));
      update({ saves: transaction.objectStore("saves"), typing: transaction.objectStore("typing") });
      transaction.commit(); // an automatic commit would be lost if the page is about to close
    });
  }
}

/**
 * Return the stored form of `text` for `segment`.
 * @param {import("../types.js").SegmentView} segment
 * @param {{text: string, base: string | null, login: string | null}} edit
 * @returns {SegmentText}
 */
export function createSegmentText(segment, { text, base, login }) {
  const { id, key, recording_name, start, language } = segment;
  return { segment: id, key, base, login, name: recording_name, start, language, text };
}

/** Return 128 random bits in hex. `crypto.randomUUID` is unavailable over plain HTTP on a LAN. */
export function generateId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
