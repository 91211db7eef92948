// What a widget needs from the notebook around it: its own keys, and a picture in the saved file.

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

// A saved widget view reopens as an error once its kernel is gone, and hides the picture saved
// beside it. So the views of outputs that the kernel marked are left out of the saved file.
export function saveAsPictures(widgetManager) {
  const notebook = widgetManager.context?.model;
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

// Keeps keys on the ipywidgets controls around `el` from the notebook's shortcuts, and adds the
// names and the keyboard handling that those controls lack. Returns a function that undoes it.
export function adoptControls(el, onKey = () => {}) {
  const changes = new MutationObserver((records) => {
    if (records.some((record) => !el.contains(record.target))) describe(el.closest(".qv-controls"));
  });
  // `el` has no parent until it is laid out.
  const arrival = new ResizeObserver(() => {
    const box = el.closest(".qv-controls");
    if (!box) return;
    arrival.disconnect();
    box.dataset.lmSuppressShortcuts = "true";
    box.addEventListener("keydown", (event) => {
      onKey(event);
      if (event.target.matches(".jupyter-widget-Collapse-header") && ["Enter", " "].includes(event.key)) {
        event.preventDefault();
        event.target.click();
      }
      event.stopPropagation();
    });
    box.addEventListener("click", () => describe(box));
    changes.observe(box, { childList: true, subtree: true });
    describe(box);
  });
  arrival.observe(el);
  return () => [arrival, changes].forEach((observer) => observer.disconnect());
}

function describe(box) {
  const set = (node, name, value) => node && node.getAttribute(name) !== value && node.setAttribute(name, value);
  for (const slider of box?.querySelectorAll(".widget-slider") ?? []) {
    const name = slider.querySelector("label").textContent;
    set(slider.querySelector("[role=slider]"), "aria-label", name);
    set(slider.querySelector(".widget-readout"), "role", "textbox");
    set(slider.querySelector(".widget-readout"), "aria-label", `${name}, as a number`);
  }
  for (const header of box?.querySelectorAll(".jupyter-widget-Collapse-header") ?? []) {
    set(header, "tabindex", "0");
    set(header, "role", "button");
    set(header, "aria-expanded", String(header.parentNode.matches(".jupyter-widget-Collapse-open")));
  }
}
