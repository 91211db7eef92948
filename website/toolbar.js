// The bar above each notebook: it shows Python loading, runs the notebook, and saves the edits.

import { areSame } from "./merging.js";
import { keepSaved } from "./saving.js";

const bar = document.createElement("nav");
bar.id = "qv-toolbar";
bar.innerHTML = `
  <a href="../../">‹ Course</a>
  <button name="run" disabled>Run all</button>
  <span role="status"></span>
  <button name="download" disabled>Download</button>
  <button name="reset" disabled>Reset</button>
  <progress aria-label="Loading Python" value="0"></progress>
  <p role="alert" hidden><span></span> <button name="dismiss">OK</button></p>`;
document.body.prepend(bar);
const [run, download, reset, dismiss] = bar.querySelectorAll("button");
const [status, progress] = bar.querySelectorAll("[role=status], progress");
const say = (text) => status.textContent !== text && (status.textContent = text);

// A warning takes no focus, so that a student who is typing cannot dismiss it unseen.
function warn(text) {
  const warning = bar.querySelector("[role=alert]");
  warning.firstChild.textContent = text;
  warning.hidden = !text;
}
dismiss.onclick = () => warn("");

// Much of what can go wrong in Jupyter or in its worker is never reported, so a long silence counts
// as a failure. The next sign of progress takes that back.
const PATIENCE_MILLISECONDS = 60_000;
const READY = "Python is ready. Edits are saved in this browser.";
let stall;
let hasGivenUp = false;

function report(text) {
  if (hasGivenUp) return;
  clearTimeout(stall);
  stall = setTimeout(() => fail("stalled", "Python has not started, and nothing has happened for a minute."), PATIENCE_MILLISECONDS);
  delete bar.dataset.failed;
  say(text);
}

function fail(how, reason) {
  clearTimeout(stall);
  bar.dataset.failed = how;
  say(`${reason} Reload to try again.`);
}

// A worker loads Python, and reports no progress. Fetching its files here first fills the
// browser's cache while Jupyter itself loads, and lets us count the bytes.
async function downloadPython() {
  const sizes = JSON.parse(document.getElementById("qv-downloads").textContent);
  progress.max = Object.values(sizes).reduce((total, size) => total + size);
  const fetchOne = async (name) => {
    const response = await fetch(new URL(`../pyodide/${name}`, import.meta.url), { priority: "low" });
    if (!response.ok) throw new Error(`${name}: ${response.status}`);
    const reader = response.body.getReader();
    for (let part; !(part = await reader.read()).done; ) {
      progress.value += part.value.length;
      report(`Downloading Python, ${Math.floor(100 * progress.position)}%`);
    }
  };
  await Promise.all(Object.keys(sizes).map(fetchOne));
}

async function openedNotebook() {
  while (!window.jupyterapp?.shell.currentWidget?.context) await new Promise((go) => setTimeout(go, 50));
  await jupyterapp.shell.currentWidget.context.ready;
  return jupyterapp.shell.currentWidget;
}

// The cells of the notebook as it was published, or null for one that the student made.
async function originalOf({ path }) {
  const address = new URL(`../files/${path.split("/").map(encodeURIComponent).join("/")}`, import.meta.url);
  const response = await fetch(address).catch(() => null);
  return response?.ok ? (await response.json()).cells : null;
}

// Jupyter opens each link in a new tab, which would leave a Python running for every lesson.
function followLinksInThisTab(context, save) {
  const follow = async (event) => {
    const link = event.target.closest(".jp-RenderedMarkdown a, #qv-toolbar a");
    const name = link?.origin === location.origin && /\/files\/(.+\.ipynb)$/.exec(link.pathname)?.[1];
    if (!(name || bar.contains(link)) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    await save();
    location.href = name ? `?path=${name}${link.hash}` : link.href;
  };
  document.addEventListener("click", follow, true);
}

function connectButtons({ context }, { save, discard }, python) {
  followLinksInThisTab(context, save);
  // Jupyter drops cells that are run before it has a kernel, so an early click waits.
  run.onclick = async () => {
    run.disabled = true;
    bar.dataset.asked = "true";
    await python;
    run.disabled = false;
    bar.classList.remove("is-waiting");
    say(READY);
    jupyterapp.commands.execute("notebook:run-all-cells");
  };
  download.onclick = () => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([JSON.stringify(context.model.toJSON(), null, 1)]));
    link.download = context.path.split("/").pop();
    link.click();
  };
  reset.onclick = async () => {
    if (!confirm("Discard your changes to this notebook, and start again from the original?")) return;
    await discard();
    location.reload();
  };
  download.disabled = false;
}

async function waitForPython({ sessionContext }) {
  await sessionContext.ready;
  const request = sessionContext.session.kernel.requestExecute({ code: "import qpool_viz", silent: true });
  const { content } = await request.done;
  if (content.status !== "ok") throw new Error(content.evalue);
}

// Jupyter's own Run All would scroll to the end, away from what the student has begun to read.
async function runInPlace({ content, sessionContext }) {
  for (const cell of content.widgets.filter((each) => each.model.type === "code")) {
    if (cell.isDisposed) continue;
    // This fails if the student runs or deletes the cell meanwhile, and then they have taken over.
    const reply = await cell.constructor.execute(cell, sessionContext).catch(() => null);
    if (reply === null || reply?.content.status === "error") return;
  }
}

// Outputs change their heights as they run, so hold the cell in place until the student takes over.
function keepInView(cells, number) {
  const wanted = cells[number]?.node;
  if (!wanted) return;
  const heights = new ResizeObserver(() => wanted.scrollIntoView());
  cells.forEach((cell) => heights.observe(cell.node));
  for (const kind of ["wheel", "pointerdown", "keydown"]) addEventListener(kind, () => heights.disconnect(), true);
}

async function arrive() {
  const cellNumber = new URLSearchParams(location.search).get("cell");
  const opened = openedNotebook();
  const python = opened.then(waitForPython);
  const connected = opened.then(async (notebook) => {
    keepInView(notebook.content.widgets, cellNumber);
    const published = originalOf(notebook.context);
    connectButtons(notebook, keepSaved(notebook.context, published, warn), python);
    const original = await published;
    const hasWork = !original || !areSame(notebook.context.model.toJSON().cells, original);
    reset.disabled = !original;
    run.disabled = !hasWork;
    return { notebook, hasWork };
  });
  await downloadPython();
  report("Starting Python…");
  await python;
  const { notebook, hasWork } = await connected;
  clearTimeout(stall);
  delete bar.dataset.failed;
  // A student who pressed Run all while Python loaded needs no reminder.
  if (hasWork && bar.dataset.asked) {
    say(READY);
  } else if (hasWork) {
    say("Python is ready. This is your saved work, so press Run all to run it.");
    bar.classList.add("is-waiting");
  } else {
    say("Running the notebook…");
    await runInPlace(notebook);
    say(READY);
  }
  run.disabled = false;
  bar.dataset.ready = "true";
}

report("Downloading Python…");
try {
  await arrive();
} catch (error) {
  hasGivenUp = true;
  fail("error", `Python did not load (${error.message}).`);
}
progress.hidden = true;
