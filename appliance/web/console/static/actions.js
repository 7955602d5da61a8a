// Forms and buttons that call the API, and the dialogs and messages around them.
//
//   data-api="POST /api/users"  on a form sends its fields; on a button, its data-body
//   data-confirm="Question?"    asks first
//   data-then="/login"          goes there afterwards, as to an answer's `page`
//   data-opens="id"             opens that dialog
//   data-part="/parts/block/1"  in a dialog, is filled with what the action will cover

import { restoreDrafts } from "./drafts.js";
import { fetchPage, leave, morphChildren, parse, refresh } from "./live.js";

const TOAST = 7000; // milliseconds
const TYPING = 250;

let toastTimer, typingTimer;

export async function call(method, address, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": document.getElementById("csrf").value };
  try {
    const response = await fetch(address, { method, headers, body: body && JSON.stringify(body) });
    if (response.status === 401) leave();
    return { ok: response.ok, status: response.status, data: await response.json() };
  } catch {
    return { ok: false, data: { detail: "the service did not answer; check whether this was done" } };
  }
}

export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function toast(text, { isBad = false, canUndo = false } = {}) {
  const box = document.getElementById("toast");
  box.firstElementChild.textContent = capital(text);
  box.lastElementChild.hidden = !canUndo;
  box.classList.toggle("bad", isBad);
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), TOAST);
}

// Resolves to whether the user agreed.
export function ask(question, yes, no = "Cancel") {
  const dialog = document.getElementById("ask");
  const [refuse, agree] = dialog.querySelectorAll("button");
  dialog.querySelector("p").textContent = question;
  [agree.textContent, refuse.textContent, dialog.returnValue] = [yes, no, ""];
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

// A field whose name ends in [] is a list.
export function fieldsOf(form) {
  const data = new FormData(form);
  const field = (name) => (name.endsWith("[]") ? [name.slice(0, -2), data.getAll(name)] : [name, data.get(name)]);
  return Object.fromEntries([...data.keys()].map(field));
}

export function complain(source, text) {
  const place = source?.closest("dialog")?.querySelector("[role=alert]");
  if (place) place.textContent = capital(text);
  else toast(text, { isBad: true });
}

// All that says what will be done is read before the question, since the page may change while it is open.
async function send(source, button, body) {
  const { api, confirm, then } = source.dataset;
  const dialog = source.closest("dialog");
  if (button.ariaBusy) return;
  if (confirm && !(await ask(confirm, button.textContent))) return;
  button.ariaBusy = "true";
  const { ok, status, data } = await call(...api.split(" "), body);
  button.ariaBusy = null;
  if (!ok) {
    complain(source, data.detail);
    if (status === 400 && dialog?.querySelector("[data-part]")) loadPart(dialog); // its preview was wrong
    return;
  }
  dialog?.close();
  source.reset?.();
  if (then ?? data.page) return leave(then ?? data.page);
  if (data.path || data.token) reveal(data.message, data.token ?? location.origin + data.path);
  else toast(data.message, { isBad: data.progress === "failed" });
  await refresh();
}

function reveal(message, secret) {
  const dialog = document.getElementById("secret");
  dialog.querySelector("p").textContent = message;
  dialog.querySelector("pre").textContent = secret;
  dialog.showModal();
  getSelection().selectAllChildren(dialog.querySelector("pre"));
}

// The button that acts is inside the part, so nothing is done before its preview is shown.
async function loadPart(dialog) {
  const part = dialog.querySelector("[data-part]");
  const typed = () => dialog.querySelector("[data-previewed]")?.value ?? "";
  const entry = typed();
  const html = await fetchPage(`${part.dataset.part}?${new URLSearchParams({ entry })}`).catch(() => null);
  if (html === null) return complain(part, "the service did not answer");
  if (entry !== typed()) return;
  morphChildren(part, parse(html).body);
  restoreDrafts(part);
}

function outdate(dialog) {
  dialog.querySelectorAll("[data-part] [type=submit]").forEach((button) => (button.disabled = true));
  dialog.querySelectorAll("[role=alert]").forEach((place) => place.replaceChildren());
}

export function open(id) {
  const dialog = document.getElementById(id);
  outdate(dialog);
  dialog.showModal();
  if (dialog.querySelector("[data-part]")) loadPart(dialog);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.opens) open(button.dataset.opens);
  else if (button?.dataset.api) send(button, button, button.dataset.body && JSON.parse(button.dataset.body));
  else if (button?.hasAttribute("data-closes")) button.closest("dialog").close();
});

// A dialog that closes forgets what was typed or shown in it. The event doesn't bubble.
document.addEventListener(
  "close",
  ({ target }) => {
    if (target.open) return;
    target.querySelector("form").reset();
    if (target.id === "secret") target.querySelector("pre").replaceChildren();
  },
  { capture: true },
);

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  send(event.target, event.submitter, fieldsOf(event.target));
});

document.addEventListener("input", ({ target }) => {
  if (!target.hasAttribute("data-previewed")) return;
  outdate(target.closest("dialog"));
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => loadPart(target.closest("dialog")), TYPING);
});
