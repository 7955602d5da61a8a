// The cursor and the selection of the queue, and the preview beside it.

import { fetchPage, morphChildren, parse } from "./live.js";

let previewed = null;
let wasEmpty = true;

const rows = () => [...document.querySelectorAll(".row:not([aria-busy])")];
const boxOf = (row) => row.querySelector("input");
const ticked = () => rows().filter((row) => boxOf(row).checked);

export const current = () => document.querySelector(".row[aria-current]");

export function point(row) {
  current()?.removeAttribute("aria-current");
  row?.setAttribute("aria-current", "true");
  if (row && !wasEmpty) row.scrollIntoView({ block: "nearest" });
  preview();
}

export function move(step) {
  const all = rows();
  point(all[Math.max(0, Math.min(all.length - 1, current() ? all.indexOf(current()) + step : 0))]);
}

export function tick(chosen, isTicked) {
  for (const row of chosen) boxOf(row).checked = isTicked ?? !boxOf(row).checked;
  const count = ticked().length;
  const all = document.getElementById("all");
  if (!all) return;
  [all.checked, all.indeterminate] = [count > 0, count > 0 && count < rows().length];
  document.getElementById("bulk").hidden = !count;
  document.getElementById("ticked").textContent = count ? `${count} selected` : "Select all";
}

export const tickAll = (isTicked) => tick(rows(), isTicked);

// The rows to label. The cursor moves past them at once, so that the next key means the next row.
export function take(onlyCurrent) {
  const taken = !onlyCurrent && ticked().length ? ticked() : [current()].filter(Boolean);
  const all = rows();
  const at = all.indexOf(current());
  const left = [...all.slice(at), ...all.slice(0, at).reverse()].filter((row) => !taken.includes(row));
  tick(taken, false);
  for (const row of taken) row.ariaBusy = "true";
  if (taken.includes(current())) point(left[0]);
  return taken;
}

export function release(taken) {
  for (const row of taken) row.ariaBusy = null;
}

async function preview() {
  const pane = document.getElementById("preview");
  const subject = current()?.dataset.subject;
  if (!pane?.offsetParent) return;
  if (!subject) return pane.replaceChildren(document.getElementById("no-preview").content.cloneNode(true));
  if (subject !== previewed) pane.ariaBusy = "true";
  const html = await fetchPage(`/parts/preview/${subject}`).catch(() => null);
  if (html === null || subject !== current()?.dataset.subject) return;
  if (subject !== previewed) pane.scrollTop = 0;
  morphChildren(pane, parse(html).body);
  [previewed, pane.ariaBusy] = [subject, null];
}

// A row that someone else labels takes the cursor with it: a key meant for it must not label another.
function settle() {
  if (wasEmpty && !current()) point(rows()[0]);
  else preview();
  wasEmpty = !rows().length;
  tick([]);
}

document.addEventListener("click", ({ target }) => {
  const row = target.closest(".row");
  if (target.id === "all") tickAll(target.checked);
  else if (row && target === boxOf(row)) tick([]);
  else if (row && !target.closest("a")) {
    if (document.getElementById("preview").offsetParent) point(row);
    else row.querySelector("a").click();
  }
});
document.addEventListener("refreshed", settle);
settle();
