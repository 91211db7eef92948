// A text field laid over an input cell.

import { html } from "./dom.js";

export function openEditor(root, cell, { value, label, onChange }) {
  const [box, outer] = [cell, root].map((node) => node.getBoundingClientRect());
  const grid = cell.closest("[data-role]");
  const field = html("input", "qv-editor");
  const width = Math.max(box.width + 16, 8 * value.length + 20);
  const left = Math.max(0, box.left - outer.left + (box.width - width) / 2);
  field.type = "text";
  field.value = value;
  field.setAttribute("aria-label", label);
  field.style.cssText = `left:${left}px;top:${box.top - outer.top}px;width:${width}px;height:${box.height}px`;
  field.addEventListener("keydown", (event) => {
    if (!["Enter", "Escape", "Tab"].includes(event.key)) return;
    event.stopPropagation();
    event.preventDefault();
    if (event.key === "Escape") field.value = value;
    grid.focus({ preventScroll: true });
  });
  field.addEventListener("blur", () => {
    if (field.value !== value) onChange(field.value);
    field.remove();
  });
  root.append(field);
  field.focus();
  field.select();
}
