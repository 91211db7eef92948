// Makes elements. Text goes in as text nodes, so markup in it stays text.

export function html(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export const button = (label, onclick, className = "") => Object.assign(html("button", className, label), { onclick });

// The rest touch the page only where it changes, which spares the browser most of a repaint.

export function setAttributes(node, attributes) {
  const known = (node.known ??= {});
  for (const name in attributes) {
    if (known[name] !== attributes[name]) node.setAttribute(name, (known[name] = attributes[name]));
  }
  return node;
}

export function setText(node, text) {
  if (!node.firstChild) node.append(text);
  else if (node.firstChild.data !== String(text)) node.firstChild.data = text;
}

// Draws the children of `parent` again, if `data` is not what it was last time.
export function redraw(parent, data, draw) {
  const key = JSON.stringify(data);
  if (parent.drawn !== key) parent.replaceChildren(...draw(data));
  parent.drawn = key;
}

// Returns `count` children of `parent`, keeping those that it already has.
export function reuse(parent, count, make) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) parent.append(make(parent.children.length));
  return [...parent.children];
}
