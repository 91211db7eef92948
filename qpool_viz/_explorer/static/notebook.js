// What a widget needs from the notebook around it: its own keys, and a picture in the saved file.

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

// A saved widget view reopens as an error once its kernel is gone, and hides the picture saved
// beside it. So the views of outputs that the kernel marked are left out of the saved file.
export function saveAsPictures(model) {
  // anywidget has no way to the notebook. ipywidgets has, and names its own model in each change event.
  let notebook;
  model.on("change:is_drawn", (own) => (notebook = own?.widget_manager?.context?.model));
  model.set("is_drawn", true);
  if (!notebook?.toJSON || notebook.savesPictures) return;
  const toJSON = notebook.toJSON.bind(notebook);
  const asPicture = (output) => {
    if (!output.metadata?.qpool_viz) return output;
    const { [WIDGET_VIEW]: _, ...data } = output.data;
    return { ...output, data };
  };
  notebook.savesPictures = true;
  notebook.toJSON = () => {
    const saved = toJSON();
    const cells = saved.cells?.map((cell) => (cell.outputs ? { ...cell, outputs: cell.outputs.map(asPicture) } : cell));
    return { ...saved, cells };
  };
}

// Keeps typing in the explorer from the notebook's shortcuts, but lets it save and run cells.
function routeKey(event, box) {
  const isChord = (event.ctrlKey || event.metaKey) && !/^([acvxyz]|Arrow.*|Home|End)$/i.test(event.key);
  if (isChord || (event.shiftKey && event.key === "Enter")) return;
  event.stopPropagation();
  if (event.key !== "Escape") return;
  event.target.blur();
  box.closest(".jp-Cell")?.focus({ preventScroll: true });
}

// ipywidgets would clamp a number typed beside a slider, in silence. So the kernel gets the text.
function takeEntry({ target, type, key }, onEntry) {
  const name = settingOf(target.closest(".widget-slider"));
  if (!name || !target.matches(".widget-readout") || (type === "keydown" && key !== "Enter")) return;
  const now = String(Number(target.parentNode.querySelector("[role=slider]").getAttribute("aria-valuenow")));
  if (target.textContent !== now) onEntry?.(name, target.textContent);
  target.textContent = now;
}

// Adds the names, the remarks and the keyboard handling that the ipywidgets controls around `el` lack.
export function adoptControls(el, { onKey, onEntry, onGrab }) {
  let remarks; // by the name of a control
  const refresh = () => describe(el.closest(".qv-controls"), remarks);
  const changes = new MutationObserver((records) => {
    if (records.some((record) => !el.contains(record.target))) refresh();
  });
  // `el` has no parent until it is laid out.
  const arrival = new ResizeObserver(() => {
    const box = el.closest(".qv-controls");
    if (!box) return;
    arrival.disconnect();
    box.addEventListener("keydown", (event) => {
      onKey?.(event);
      routeKey(event, box);
    });
    for (const type of ["keydown", "blur"]) box.addEventListener(type, (event) => takeEntry(event, onEntry), true);
    box.addEventListener("pointerdown", (event) => event.target.closest(".slider-container") && onGrab?.(), true);
    box.addEventListener("click", refresh);
    changes.observe(box, { childList: true, subtree: true });
    refresh();
  });
  arrival.observe(el);
  return {
    setRemarks(next) {
      remarks = next;
      refresh();
    },
    release: () => [arrival, changes].forEach((observer) => observer.disconnect()),
  };
}

const settingOf = (control) => control?.className.match(/qv-sets-(\w+)/)?.[1];

function describe(box, remarks) {
  const set = (node, name, value) => node && node.getAttribute(name) !== value && node.setAttribute(name, value);
  for (const slider of box?.querySelectorAll(".widget-slider") ?? []) {
    const name = slider.querySelector("label").textContent;
    set(slider.querySelector("[role=slider]"), "aria-label", name);
    set(slider.querySelector(".widget-readout"), "role", "textbox");
    set(slider.querySelector(".widget-readout"), "aria-label", `${name}, as a number`);
  }
  for (const control of (remarks && box?.querySelectorAll("[class*=qv-sets-]")) ?? []) {
    const remark = remarks[settingOf(control)] ?? "";
    set(control, "data-remark", remark); // view.css writes it after the control
    set(control.querySelector("[role=slider], input, select"), "aria-description", remark);
  }
  const more = box?.querySelector(".widget-toggle-button");
  set(more, "aria-expanded", String(more?.matches(".mod-active")));
}
