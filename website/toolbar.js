// The bar above each notebook: it shows Python loading, saves edits, and runs, downloads or resets.

const bar = document.createElement("nav");
bar.id = "qv-toolbar";
bar.innerHTML = `
  <a href="../../">‹ Course</a>
  <button name="run" disabled>Run all</button>
  <span role="status"></span>
  <button name="download" disabled>Download</button>
  <button name="reset" disabled>Reset</button>
  <progress aria-label="Loading Python" value="0"></progress>`;
document.body.prepend(bar);
const [run, download, reset] = bar.querySelectorAll("button");
const [status, progress] = bar.querySelectorAll("[role=status], progress");
const say = (text) => status.textContent !== text && (status.textContent = text);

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
      if (!bar.dataset.failed) say(`Downloading Python, ${Math.floor(100 * progress.position)}%`);
    }
  };
  await Promise.all(Object.keys(sizes).map(fetchOne));
}

async function openedNotebook() {
  while (!window.jupyterapp?.shell.currentWidget?.context) await new Promise((go) => setTimeout(go, 50));
  await jupyterapp.shell.currentWidget.context.ready;
  return jupyterapp.shell.currentWidget;
}

// Saves shortly after each change, one save at a time. Returns a function that saves now.
function keepSaved(context) {
  let timer;
  let saving = Promise.resolve();
  const save = () => {
    clearTimeout(timer);
    saving = saving
      .then(() => context.model.dirty && !bar.dataset.resetting && context.save())
      .catch(() => say("Could not save. Download your work."));
    return saving;
  };
  context.model.contentChanged.connect(() => {
    clearTimeout(timer);
    timer = setTimeout(save, 400);
  });
  document.addEventListener("visibilitychange", save);
  return save;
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
    location.href = name ? `?path=${name}` : link.href;
  };
  document.addEventListener("click", follow, true);
}

async function connectButtons({ context }) {
  const save = keepSaved(context);
  followLinksInThisTab(context, save);
  // Jupyter drops cells that are run before it has a kernel, so an early click waits.
  run.onclick = async () => {
    run.disabled = true;
    await python;
    run.disabled = false;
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
    bar.dataset.resetting = "true";
    await save();
    await jupyterapp.serviceManager.contents.delete(context.path);
    context.model.dirty = false;
    location.reload();
  };
  run.disabled = download.disabled = false;
  // A notebook that the learner made has no original to go back to.
  const original = new URL(`../files/${context.path.split("/").map(encodeURIComponent).join("/")}`, import.meta.url);
  reset.disabled = !(await fetch(original, { method: "HEAD" })).ok;
}

async function waitForPython({ sessionContext }) {
  await sessionContext.ready;
  await sessionContext.session.kernel.requestExecute({ code: "import qpool_viz", silent: true }).done;
}

const notebook = openedNotebook();
const python = notebook.then(waitForPython);
notebook.then(connectButtons);
try {
  await downloadPython();
  say("Starting Python…");
  await python;
  say("Python is ready. Edits are saved in this browser.");
  bar.dataset.ready = "true";
} catch (error) {
  bar.dataset.failed = "true";
  say(`Python did not load (${error.message}). Reload to try again.`);
}
progress.hidden = true;
