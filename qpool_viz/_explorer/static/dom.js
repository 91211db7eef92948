// Makes elements. Text goes in as text nodes, so markup in it stays text.

export function html(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function button(label, onClick, className = "") {
  const node = html("button", className, label);
  node.addEventListener("click", onClick);
  return node;
}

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

export function setHidden(node, isHidden) {
  if (node.hidden !== isHidden) node.hidden = isHidden;
}

// Children that stay are not moved, so they keep the keyboard's focus.
export function setChildren(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, i) => {
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
  });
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
