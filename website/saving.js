// Keeps a notebook saved in the browser. Every tab that has it open shares one saved copy, so a
// save first brings in what the other tabs wrote. It never has to ask, and replaces no one's work.

import { areSame, merged, showCells } from "./merging.js";

const PAUSE_MILLISECONDS = 400;
const NOT_SAVED = "Could not save. Download your work.";
const KEPT_BOTH = "You changed a cell in two tabs. Both versions are here, one under the other.";

// Jupyter would ask about leaving a notebook whose outputs have just changed. This listener is added
// before Jupyter's, so that it runs first.
let beforeLeaving = () => {};
addEventListener("beforeunload", () => beforeLeaving());

// Runs `task` while no other tab runs one. `navigator.locks` is missing over plain HTTP, but only one
// transaction can write to a database at a time, and it lasts for as long as it is given requests.
async function withLock(task) {
  const opening = indexedDB.open("qpool-viz lock");
  opening.onupgradeneeded = () => opening.result.createObjectStore("lock");
  await succeeded(opening);
  const store = opening.result.transaction("lock", "readwrite").objectStore("lock");
  opening.result.close(); // this waits for the transaction
  await succeeded(store.count());
  let isDone = false;
  const hold = () => isDone || (store.count().onsuccess = hold);
  hold();
  return task().finally(() => (isDone = true));
}

const succeeded = (request) => new Promise((onsuccess, onerror) => Object.assign(request, { onsuccess, onerror }));

// Saves shortly after each change. Returns `save`, to save now, and `discard`. `published` is a promise
// of the teacher's cells, or of null. `warn` receives a message, or "" when the last one is outdated.
export function keepSaved(context, published, warn) {
  const { model } = context;
  const { contents } = jupyterapp.serviceManager;
  const otherTabs = new BroadcastChannel("qpool-viz saves");
  // The saved copy, as this tab last read or wrote it.
  let saved = { cells: model.toJSON().cells, time: context.contentsModel.last_modified };
  const hasUnsavedEdits = () => !areSame(model.toJSON().cells, saved.cells);
  let hasChanged = false;
  let hasFailed = false;
  let isDiscarded = false;
  let timer;
  let queue = Promise.resolve();

  async function bringInOtherTabsEdits() {
    // A notebook that the student made is not found if they have since deleted it in another tab.
    const file = await contents.get(context.path, { content: false }).catch(() => null);
    if (!file || file.last_modified === saved.time) return;
    const { content, last_modified: time } = await contents.get(context.path, { type: "notebook", format: "json", content: true });
    const { cells, keptBoth } = merged(saved.cells, model.toJSON().cells, content.cells);
    const hadChanged = hasChanged;
    showCells(model.sharedModel, cells);
    hasChanged = hadChanged;
    saved = { cells: content.cells, time };
    if (keptBoth) warn(KEPT_BOTH);
  }

  async function write() {
    const content = model.toJSON();
    hasChanged = false;
    const file = await contents.save(context.path, { type: "notebook", format: "json", content });
    saved = { cells: content.cells, time: file.last_modified };
    otherTabs.postMessage("saved");
  }

  async function update() {
    if (isDiscarded) return;
    const original = await published;
    await bringInOtherTabsEdits();
    // A notebook that was only run is not saved, since a saved copy hides the teacher's later versions.
    const isStudentsCopy = !original || !areSame(saved.cells, original);
    if (hasUnsavedEdits() || (hasChanged && isStudentsCopy)) await write();
    model.dirty = hasUnsavedEdits();
    if (hasFailed) warn("");
    hasFailed = false;
  }

  function save() {
    clearTimeout(timer);
    queue = queue.then(() => withLock(update)).catch(() => {
      hasFailed = true;
      warn(NOT_SAVED);
    });
    return queue;
  }

  async function discard() {
    isDiscarded = true;
    await queue;
    await withLock(() => contents.delete(context.path));
    otherTabs.postMessage("deleted");
  }

  model.contentChanged.connect(() => {
    hasChanged = true;
    clearTimeout(timer);
    timer = setTimeout(save, PAUSE_MILLISECONDS);
  });
  otherTabs.onmessage = save;
  document.addEventListener("visibilitychange", save);
  // Jupyter's own save, as for Ctrl+S, would offer to overwrite the other tab's work.
  context.save = save;
  beforeLeaving = () => {
    model.dirty = !isDiscarded && hasUnsavedEdits();
    save();
  };
  return { save, discard };
}
