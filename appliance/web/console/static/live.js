// Keeps a page up to date: fetches it again, and changes only what differs.

const EVERY = document.getElementById("guide") ? 1000 : 3000; // milliseconds; the demo moves fast
const OURS = new Set(["open", "aria-current", "aria-busy", "data-gap"]); // attributes that scripts or the user set
const REFUSED = [403, 404]; // the service answers, with a page that says why

let shown = "";
let latest = 0;
let refreshing;
let isLeaving = false;

// With no address, it loads this one again, which leads to the login page if the session has ended.
export function leave(address) {
  if (isLeaving && !address) return;
  isLeaving = true;
  if (address) location.assign(address);
  else location.reload();
}

// The text of a page or part.
export async function fetchPage(address) {
  const response = await fetch(address);
  const isOwnPage = address === location.href;
  if (response.redirected || (isOwnPage && REFUSED.includes(response.status))) leave();
  if (!response.ok || response.redirected) throw new Error(response.statusText);
  return response.text();
}

export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

// Resolves once the page shows all that had happened when it was called.
export function refresh() {
  refreshing = fetchAndShow(++latest);
  return refreshing;
}

async function fetchAndShow(turn) {
  const html = await fetchPage(location.href).catch(() => null);
  if (turn !== latest) return refreshing;
  document.getElementById("offline").hidden = html !== null || isLeaving;
  if (html === null || html === shown) return;
  shown = html;
  const fresh = parse(html);
  document.title = fresh.title;
  for (const part of document.querySelectorAll("#frame, [data-live]")) {
    morphChildren(part, fresh.getElementById(part.id));
  }
  document.dispatchEvent(new Event("refreshed"));
}

// Nodes that stay keep their focus, selection, scroll position and what was typed in them.
export function morphChildren(old, fresh) {
  const focused = document.activeElement;
  const spare = new Map(); // old nodes by identity, in order
  for (const node of old.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const wanted = [...fresh.childNodes].filter((node) => !isBlank(node, fresh));
  const matches = wanted.map((node) => spare.get(identity(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((node, at) => {
    const match = matches[at];
    if (match) morph(match, node);
    // Text makes way, so that no element is moved because of it.
    while (match?.tagName && old.childNodes[at]?.nodeType === Node.TEXT_NODE) old.childNodes[at].remove();
    if (!match || match !== old.childNodes[at]) old.insertBefore(match ?? node, old.childNodes[at] ?? null);
  });
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

// A control is never reused for another action or field.
function identity(node) {
  return [node.nodeName, node.id, node.dataset?.api, node.dataset?.body, node.name].join(" ");
}

function isBlank(node, parent) {
  return node.nodeType === Node.TEXT_NODE && parent.matches("ol, ul, main, tbody") && !node.data.trim();
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!old.hasAttribute("data-keep") && !old.isEqualNode(fresh)) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name) && !OURS.has(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    morphChildren(old, fresh);
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, EVERY);
}

setTimeout(poll, EVERY);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
