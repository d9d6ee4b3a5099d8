// The outbox and the autosave store of a browser tab, which the Review tab and the recording page share.

/** @import { SubmissionResult } from "../types.js" */
/** @import { ClientIdentity } from "./client-id.js" */
/** @import { OutboxRecord } from "./database.js" */
import { AutosaveStore } from "./autosave.js";
import { acquireClientIdentity } from "./client-id.js";
import { BrowserDatabase } from "./database.js";
import { Outbox } from "./outbox.js";

/**
 * @typedef {object} StoreCallbacks
 * @property {(batch: OutboxRecord[]) => Promise<SubmissionResult[]>} submitBatch
 * @property {() => void} onChange
 * @property {(error: unknown) => void} onStorageError
 */

export class SyncStores {
  /** @type {StoreCallbacks | null} Those of the session that was shown last. */
  callbacks = null;
  /** @type {Promise<void> | null} */
  #outboxRestoration = null;

  /**
   * @param {BrowserDatabase} database
   * @param {ClientIdentity} client
   */
  constructor(database, client) {
    /** @param {unknown} error */
    const onStorageError = (error) => this.#getCallbacks().onStorageError(error);
    /** @readonly */
    this.client = client;
    /** @readonly */
    this.autosave = new AutosaveStore({ database, client, onStorageError });
    /** @readonly @type {Outbox} */
    this.outbox = new Outbox({
      database,
      submitBatch: (batch) => this.#getCallbacks().submitBatch(batch),
      onChange: () => this.#getCallbacks().onChange(),
      onStorageError,
    });
  }

  /** Load the submissions that earlier pages left. Only the first call has an effect. */
  restoreOutbox() {
    this.#outboxRestoration ??= this.outbox.restore();
    return this.#outboxRestoration;
  }

  #getCallbacks() {
    if (!this.callbacks) throw new Error("SyncStores.callbacks is null: no session has been created.");
    return this.callbacks;
  }
}

/** @type {Promise<SyncStores> | null} */
let sharedStores = null;

/** Return the stores of this browser tab, which are opened by the first call. */
export function openSyncStores() {
  const { signal } = new AbortController(); // never aborted: the client ID lasts as long as the page
  sharedStores ??= Promise.all([BrowserDatabase.open(), acquireClientIdentity(signal)]).then(
    ([database, client]) => new SyncStores(database, client),
  );
  return sharedStores;
}
