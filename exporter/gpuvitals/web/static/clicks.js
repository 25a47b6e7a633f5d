// What a click does. A refresh keeps the old elements and gives them new meanings, so they have no
// listeners of their own.

import { h } from "./dom.js";
import { pick } from "./tail.js";

const TOAST_MS = 2000;

/** Call it once. `redraw` must draw `root` again from the same data, with `patchChildren`. */
export function handleClicks(root, redraw) {
  root.addEventListener("click", ({ target }) => {
    const control = target.closest("button, a");
    if (control?.matches(".picker button")) {
      pick(control);
      redraw();
    } else if (control?.matches(".copy")) {
      copy(control);
    } else if (control?.matches("a[href^='#']")) {
      reveal(control.hash);
    }
  });
}

/** Unfolds what an address's `#id` names, and scrolls to it. */
export function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let each = target; each; each = each.parentElement) {
    if (each instanceof HTMLDetailsElement) each.open = true;
  }
  target?.scrollIntoView();
}

async function copy(button) {
  const { value } = button;
  let copied = true;
  try {
    await navigator.clipboard.writeText(value);
  } catch {
    // Browsers have no clipboard API over plain HTTP. If this fails too, the text is left selected.
    getSelection().selectAllChildren(button.previousElementSibling);
    copied = document.execCommand("copy");
  }
  document.querySelector(".toast")?.remove();
  const toast = h("p.toast", { role: "status" }, copied ? `Copied ${value}` : "The browser refuses to copy. The text is selected.");
  document.body.append(toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}
