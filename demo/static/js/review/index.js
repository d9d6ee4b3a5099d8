// The Review tab.

/** @import { MountContext } from "../lib/component.js" */
import { AudioClip } from "../audio/player.js";
import { createMountSignal, observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { queryParts } from "../lib/dom.js";
import { consumeReviewTarget } from "../lib/navigation.js";
import { savePreference } from "../lib/preferences.js";
import { createRpcClient } from "../lib/rpc.js";
import { openSyncStores } from "../sync/stores.js";
import { bindCommands } from "./commands.js";
import { Editor } from "./editor.js";
import { loadPosition, savePosition } from "./position.js";
import { ReviewSession } from "./session.js";
import { StatusView } from "./status-view.js";
import { Toolbar } from "./toolbar.js";

/** @param {MountContext} context */
export async function mount({ element, server }) {
  const signal = createMountSignal("review");
  const callRpc = createRpcClient(server);
  const { alert } = queryParts(element, { alert: HTMLElement });
  const toolbar = new Toolbar(element);
  const stores = await openSyncStores();

  /** @type {ReviewSession} */
  const session = new ReviewSession({
    callRpc,
    stores,
    getEnteredName: () => toolbar.enteredName,
    async loadClip(segment) {
      const clip = await AudioClip.load(callRpc, segment.recording_id, segment.context_span);
      clip.prepareBuffer(editor.playback.speed);
      return clip;
    },
    onChange() {
      if (signal.aborted) return;
      editor.render();
      statusView.render();
      savePosition(session.queue);
    },
    onStorageError(error) {
      alert.textContent = `This browser cannot store your work (${error}). Do not close it until it says Saved.`;
    },
  });
  const editor = new Editor(element, session);
  const statusView = new StatusView(element, session, (record, resolution) =>
    editor.resolveConflict(record, resolution),
  );
  const handleTabShown = wrapWithErrorDisplay(alert, async () => {
    const target = consumeReviewTarget();
    const position = loadPosition();
    toolbar.render(await session.loadOverview(), target);
    await session.start(() => toolbar.filter, target, position);
  });

  await stores.restoreOutbox();
  toolbar.bindQueue(session.queue);
  bindCommands(element, session, editor, signal);
  observeVisibility(element, (isShown) => {
    if (signal.aborted) return;
    session.queue.isVisible = isShown;
    savePreference("reviewing", isShown);
    if (isShown) handleTabShown();
    else editor.playback.pause();
  });
}
