// The Recording tab: one recording's whole transcript, edited through the Review tab's session and editor.

/** @import { MountContext } from "../lib/component.js" */
import { createMountSignal, observeVisibility } from "../lib/component.js";
import { observeRecordingRequests } from "../lib/navigation.js";
import { createRpcClient } from "../lib/rpc.js";
import { openSyncStores } from "../sync/stores.js";
import { RecordingPage } from "./page.js";

/** @param {MountContext} context */
export async function mount({ element, server }) {
  const signal = createMountSignal("recording");
  const stores = await openSyncStores();
  const page = new RecordingPage(element, createRpcClient(server), stores, signal);
  await stores.restoreOutbox();
  observeRecordingRequests(() => page.handleRecordingRequest(), signal);
  observeVisibility(element, (isShown) => {
    if (!signal.aborted) page.handleVisibilityChange(isShown);
  });
}
