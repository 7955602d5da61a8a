// Keys and buttons that label.

import { fieldsOf, open, toast } from "./actions.js";
import "./hunt.js";
import { give, undo } from "./labels.js";
import * as queue from "./queue.js";

const searchBox = () => document.querySelector("[type=search]");
const ownSubject = () => document.querySelector(".head[data-subject]");

async function label(verdict, onlyCurrent = false) {
  const taken = ownSubject() ? [ownSubject()] : queue.take(onlyCurrent);
  if (!taken.length) return document.querySelector(".row") && toast("choose a row first, with j or a click");
  const titles = Object.fromEntries(taken.map(({ dataset }) => [dataset.subject, dataset.title]));
  await give(Object.keys(titles).map((subject) => ({ subject, verdict })), titles);
  queue.release(taken);
}

function labelPart(fields, source) {
  const { subject, title } = ownSubject().dataset;
  return give([{ ...fields, subject }], { [subject]: title }, source);
}

let undos = 0;

// Two quick undos share one refresh and may end in either order, so only the later moves the cursor.
async function undoLast() {
  const turn = ++undos;
  const row = document.getElementById(`row-${await undo()}`);
  if (row && turn === undos) queue.point(row);
}

const MOVES = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };
const KEYS = {
  e: () => label("exfil"),
  b: () => label("benign"),
  u: () => label("unsure"),
  z: undoLast,
  x: () => queue.tick([queue.current()].filter(Boolean)),
  a: () => queue.tickAll(true),
  Escape: () => queue.tickAll(false),
  Enter: () => queue.current()?.querySelector("a").click(),
  q: () => location.assign(queue.lastAddress()),
  c: () => document.querySelector("main textarea")?.focus(),
  "/": () => (searchBox() ? searchBox().focus() : location.assign("/hunt")),
  "?": () => open("keys"),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("textarea, select, input:not([type=checkbox])")) return key === "Escape" && target.blur();
  if (key === "Enter" && target.matches("a, button, summary")) return;
  if (key in MOVES && document.querySelector(".row")) queue.move(MOVES[key]);
  else if (key in KEYS && !event.repeat) KEYS[key]();
  else return;
  event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[type=button]");
  if (button?.dataset.verdict) label(button.dataset.verdict, Boolean(button.closest("#preview")));
  else if (button?.dataset.withdraws) labelPart({ ...JSON.parse(button.dataset.withdraws), verdict: "withdrawn" });
  else if (button?.id === "undo") undoLast();
});

document.getElementById("narrowed")?.addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  const fields = { ...fieldsOf(form), verdict: event.submitter.dataset.verdict };
  if (await labelPart(fields, form)) form.closest("dialog").close();
});
