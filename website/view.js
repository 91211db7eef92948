// Opens a link: at once as the sender's picture, and then with its controls, once Python has loaded.
// The build puts the explorer's own view.js before this file. widgets/link.py describes a link.

const [MOST_CHARACTERS, MOST_BYTES] = [250_000, 2_000_000];
const PATIENCE_MILLISECONDS = 60_000;
const [statusLine, stageBox, preview] = ["status", "stage", "preview"].map((id) => document.getElementById(id));
// Of the notebook in the frame, only the explorer is shown.
const ONLY_THE_OUTPUT = `
  #qv-toolbar, #top-panel-wrapper, #menu-panel-wrapper, .jp-NotebookPanel-toolbar, .jp-Toolbar { display: none !important; }
  .qv-explorer { position: fixed !important; inset: 0 0 auto; z-index: 2000; margin: 0 !important; }
  #main, #main :has(.qv-explorer) { contain: none !important; transform: none !important; visibility: hidden; }
  #main .qv-explorer { visibility: visible; }
  body { background: var(--jp-layout-color0) !important; }`;

function linkInAddress() {
  if (location.hash.length > 2 * MOST_CHARACTERS) throw new Error("This link is too large.");
  const decode = (run) => new TextDecoder().decode(Uint8Array.from(run.split("%").slice(1), (hex) => parseInt(hex, 16)));
  const unquote = (text) => text.replace(/(%[0-9a-f]{2})+/gi, decode);
  const bare = unquote(unquote(location.hash)).replace(/[\s>=\u00ad\u200b]/g, "");
  const [link, version, data, end] = /qpool-view-(\d{1,9})\.([^.]*)(\.end)?/.exec(bare) ?? [];
  if (!link) throw new Error("This address holds no view. Use “Copy link” in an explorer to get one.");
  if (version > 2) throw new Error(`This link has version ${version}, which is newer than this site.`);
  if (!end) throw new Error("This link is cut short: a whole one ends in '.end'. Copy it again.");
  return { link, data };
}

async function sendersScene(data) {
  let text = "";
  try {
    const packed = Uint8Array.from(atob(data.replaceAll("-", "+")), (letter) => letter.charCodeAt(0));
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
    const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
    for (let part; text.length <= MOST_BYTES && !(part = await reader.read()).done; ) text += part.value;
  } catch {
    throw new Error("This link is damaged. Ask for it to be copied again.");
  }
  if (text.length > MOST_BYTES) throw new Error("This link is too large.");
  return text.split("\n")[1];
}

async function until(find) {
  while (!find()) await new Promise((go) => setTimeout(go, 50));
  return find();
}

// Shows what the frame's toolbar says until Python is ready. After a problem it still waits,
// because a slow device may get there in the end.
async function waitForPython(frame, kept) {
  let isLoaded = false;
  frame.onload = () => (isLoaded = true);
  const start = Date.now();
  await until(() => {
    const bar = frame.contentDocument?.getElementById("qv-toolbar");
    const progress = bar?.querySelector("[role=status]").textContent ?? "";
    if (bar?.dataset.failed) {
      showProblem(progress + kept);
    } else if (!bar && (isLoaded || Date.now() - start > PATIENCE_MILLISECONDS)) {
      showProblem(`Python did not load, because its page did not arrive. Reload to try again.${kept}`);
    } else {
      statusLine.className = "";
      setText(statusLine, `The controls come with Python, about 15 MB. ${progress}`);
    }
    return bar?.dataset.ready;
  });
}

async function openLive(link, kept) {
  const frame = html("iframe");
  Object.assign(frame, { title: "The explorer", allow: "clipboard-write" });
  frame.src = "jupyter/notebooks/linked/index.html?path=linked-view.ipynb";
  stageBox.append(frame);
  await waitForPython(frame, kept);

  const { jupyterapp, document: inside } = frame.contentWindow;
  const { model } = jupyterapp.shell.currentWidget.context;
  inside.head.append(html("style", "", ONLY_THE_OUTPUT));
  // `atob` has accepted the link's data, so it holds no quote that could end the string.
  const source = `import qpool_viz as qv\nqv.explore(${JSON.stringify(link)})`;
  model.fromJSON({ ...model.toJSON(), cells: [{ cell_type: "code", source, metadata: {}, outputs: [] }] });
  await jupyterapp.commands.execute("notebook:run-all-cells");
  const failure = model.toJSON().cells[0].outputs.find((output) => output.output_type === "error");
  // Jupyter would otherwise ask before the page is left.
  frame.contentWindow.addEventListener("beforeunload", (event) => event.stopImmediatePropagation(), true);
  if (failure) throw new Error(failure.evalue);
  const start = Date.now();
  const explorer = await until(() => {
    if (Date.now() - start > PATIENCE_MILLISECONDS) showProblem(`The controls did not load. Reload to try again.${kept}`);
    return inside.querySelector(".qv-explorer:has(.qv-cell)");
  });
  new ResizeObserver(() => (frame.style.height = `${explorer.offsetHeight + 8}px`)).observe(explorer);
  frame.classList.add("is-live");
  preview.remove();
  statusLine.className = "";
  statusLine.replaceChildren();
}

function showProblem(text) {
  statusLine.className = "is-problem";
  setText(statusLine, text);
}

async function openAddress() {
  const { link, data } = linkInAddress();
  const scene = await sendersScene(data);
  try {
    createView(preview).update(JSON.parse(scene));
  } catch {
    preview.replaceChildren(); // the picture is optional, and Python draws the view from its data
  }
  const kept = preview.hasChildNodes() ? " Below is the sender's picture, without its controls." : "";
  await openLive(link, kept).catch((error) => showProblem(error.message + kept));
}

const [form] = document.forms;
form.onsubmit = (event) => {
  event.preventDefault();
  location.hash = form.link.value.replace(/^[^#]*#/, "");
};
addEventListener("hashchange", () => location.reload());
document.body.classList.toggle("is-framed", self !== top);
openAddress().catch((error) => {
  showProblem(error.message);
  form.hidden = false;
});
