// Makes elements. Text goes in as text nodes, so markup in it stays text.

function html(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  return node;
}

// The rest touch the page only where it changes, which spares the browser most of a repaint.

function setAttributes(node, attributes) {
  const known = (node.known ??= {});
  for (const name in attributes) {
    if (known[name] !== attributes[name]) node.setAttribute(name, (known[name] = attributes[name]));
  }
}

function setText(node, text) {
  if (!node.firstChild) node.append(text);
  else if (node.firstChild.data !== String(text)) node.firstChild.data = text;
}

function setChildren(parent, children) {
  const isSame = (child, i) => parent.children[i] === child;
  if (parent.children.length !== children.length || !children.every(isSame)) {
    parent.replaceChildren(...children);
  }
}

// Returns `count` children of `parent`, keeping those that it already has.
function reuse(parent, count, make) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) parent.append(make());
  return [...parent.children];
}
