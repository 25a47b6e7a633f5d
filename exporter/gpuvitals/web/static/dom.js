// Builds elements from data. Text only ever becomes text nodes, never markup.

import { splitAtNames } from "./bidi.js";

const SVG_TAGS = new Set(["svg", "path"]);

/** h("p.note.quiet", {title: "..."}, "text", child). Attributes are optional; false and null children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) setAttribute(element, name, value);
  }
  const content = children.flat(Infinity).filter((child) => child || child === 0);
  element.append(...(element instanceof HTMLElement ? content.map(isolateNames) : content));
  return element;
}

function isolateNames(child) {
  if (typeof child !== "string") return child;
  const pieces = splitAtNames(child);
  if (pieces.length === 1) return pieces[0];
  const isolated = (dir, ...content) => {
    const element = Object.assign(document.createElement("bdi"), { dir });
    element.append(...content);
    return element;
  };
  // One element in all, or each piece would take a cell of its parent's grid.
  return isolated("ltr", ...pieces.map((piece, index) => (index % 2 ? isolated("auto", piece) : piece)));
}

function setAttribute(element, name, value) {
  // The content security policy allows styles only through the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

// Whether the reader has left a fold open or closed, by its id.
const chosenFolds = new Map();

/** Makes `shown` match `wanted` in place, so that a selection, the focus and the reader's folds survive a refresh. */
export function patchChildren(shown, wanted) {
  for (const each of shown.querySelectorAll("details[id]")) {
    if (each.open !== each.hasAttribute("data-drawn-open")) chosenFolds.set(each.id, each.open);
  }
  for (const each of wanted.querySelectorAll("details[id]")) {
    // A fold that the reader has opened may have moved into another.
    const holdsChosen = [...each.querySelectorAll("details[id]")].some(({ id }) => chosenFolds.get(id));
    each.open = chosenFolds.get(each.id) ?? (each.open || holdsChosen);
    each.toggleAttribute("data-drawn-open", each.open);
  }
  patchNodes(shown, wanted);
}

/** A child with an id is matched by it, wherever it has moved. The others are matched in order. */
function patchNodes(shown, wanted) {
  const old = [...shown.childNodes];
  const byId = new Map(old.filter(({ id }) => id).map((node) => [node.id, node]));
  const others = old.filter(({ id }) => !id);
  const nodes = [...wanted.childNodes].map((fresh) => {
    const match = fresh.id ? byId.get(fresh.id) : others.shift();
    byId.delete(fresh.id);
    return match?.nodeName === fresh.nodeName ? patch(match, fresh) : fresh;
  });
  const kept = new Set(nodes);
  old.filter((node) => !kept.has(node)).forEach((node) => node.remove());
  let next = shown.firstChild;
  for (const node of nodes) {
    // Moving a node would end the selection or the focus in it, so the others move around that one.
    if (node === next || (node.parentNode === shown && isInUse(node))) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

const isInUse = (node) => node.contains(getSelection().isCollapsed ? document.activeElement : getSelection().anchorNode);

function patch(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return shown;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) setAttribute(shown, name, value);
  }
  patchNodes(shown, wanted);
  return shown;
}

export const section = (title, note, ...content) =>
  h("section", h("div.heading", h("h2", title), note && h("span", note)), content);

/** It is `open` or not until the reader decides otherwise. */
export function fold(classes, { id, open }, summary, ...content) {
  const state = open ? "" : null;
  return h(`details.${classes}`, { id, open: state, "data-drawn-open": state }, h("summary", summary), content);
}

export const copyable = (text, what) =>
  h("span.copyable", h("code", text), h("button.copy", { type: "button", value: text, title: "Copy", "aria-label": `Copy ${what} ${text}` }));
