// The cursor and the selection of the queue, and the preview beside it.

import { fetchPage, morphChildren, parse } from "./live.js";

const PLACE_KEY = `place ${document.body.dataset.user}`; // in the tab's storage, for the way back from a case
const isQueue = location.pathname === "/";

let previewed = null;
let wantsCursor = true; // at the start, and after the user has labelled the last row

const rows = () => [...document.querySelectorAll(".row:not([aria-busy])")];
const boxOf = (row) => row.querySelector("input");
const ticked = () => rows().filter((row) => boxOf(row).checked);
const gap = () => document.querySelector(".row[data-gap]"); // the row after one that took the cursor away

export const current = () => document.querySelector(".row[aria-current]");

// The queue's address, and the ids of the cursor's row, of those after it, and then of those before it.
const place = () => JSON.parse(sessionStorage.getItem(PLACE_KEY)) ?? { address: "/", ids: [] };

export const lastAddress = () => place().address;

function outwardFrom(row) {
  const all = rows();
  const at = all.indexOf(row);
  return at < 0 ? [] : [...all.slice(at), ...all.slice(0, at).reverse()];
}

function keepPlace() {
  const ids = outwardFrom(current() ?? gap()).map((row) => row.id);
  sessionStorage.setItem(PLACE_KEY, JSON.stringify({ address: location.pathname + location.search, ids }));
}

// The cursor's last row, or else the nearest that is left.
function nearestToPlace() {
  const { address, ids } = place();
  const byId = new Map(rows().map((row) => [row.id, row]));
  const known = address === location.pathname + location.search ? ids : [];
  return byId.get(known.find((id) => byId.has(id))) ?? rows()[0];
}

export function point(row, { scrolls = true } = {}) {
  current()?.removeAttribute("aria-current");
  gap()?.removeAttribute("data-gap");
  row?.setAttribute("aria-current", "true");
  wantsCursor = !row;
  const focusedRow = document.activeElement.closest(".row");
  if (focusedRow && focusedRow !== row) document.activeElement.blur(); // or Enter would open that one
  if (scrolls) row?.scrollIntoView({ block: "nearest" });
  keepPlace();
  preview();
}

export function move(step) {
  const all = rows();
  let at = 0;
  if (current()) at = all.indexOf(current()) + step;
  else if (gap()) at = all.indexOf(gap()) + Math.min(step, 0);
  point(all[Math.max(0, Math.min(all.length - 1, at))]);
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
  const left = outwardFrom(current()).filter((row) => !taken.includes(row));
  tick(taken, false);
  for (const row of taken) row.ariaBusy = "true";
  if (taken.includes(current())) point(left[0]);
  return taken;
}

export function release(taken) {
  for (const row of taken) row.ariaBusy = null;
  settle();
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
// A mark stays where the row was, and j and k go on from there.
function settle() {
  document.querySelector("[data-back]")?.setAttribute("href", lastAddress());
  if (!isQueue) return;
  if (!current() && (wantsCursor || !rows().length)) {
    const row = nearestToPlace();
    point(row, { scrolls: row !== rows()[0] });
  } else {
    if (!current() && !gap()) nearestToPlace().toggleAttribute("data-gap", true);
    keepPlace();
    preview();
  }
  tick([]);
}

document.addEventListener("focusin", ({ target }) => {
  const row = target.closest?.(".row:not([aria-busy])");
  if (row && row !== current()) point(row, { scrolls: false });
});
document.addEventListener("click", ({ target }) => {
  const row = target.closest(".row");
  if (target.id === "all") tickAll(target.checked);
  else if (row && target === boxOf(row)) tick([]);
  else if (row) {
    point(row, { scrolls: false });
    const hasPreview = document.getElementById("preview").offsetParent;
    if (!hasPreview && !target.closest("a")) row.querySelector("a").click();
  }
});
document.addEventListener("refreshed", settle);
settle();
