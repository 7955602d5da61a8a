// Keeps a page up to date: fetches it again, and changes only what differs.

const EVERY = document.getElementById("guide") ? 1000 : 3000; // milliseconds; the demo moves fast
const OURS = new Set(["open", "aria-current", "aria-busy"]); // attributes that scripts or the user set

let shown = "";
let latest = 0;

// The parsed page or part. A session that has ended leads to the login page.
export async function fetchPage(address) {
  const response = await fetch(address);
  if (response.redirected) location.reload();
  if (!response.ok || response.redirected) throw new Error(response.statusText);
  return response.text();
}

export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

export async function refresh() {
  const turn = ++latest;
  const html = await fetchPage(location.href).catch(() => null);
  if (turn !== latest) return;
  document.getElementById("offline").hidden = html !== null;
  if (html !== null && html !== shown) {
    shown = html;
    const fresh = parse(html);
    document.title = fresh.title;
    morphChildren(document.getElementById("frame"), fresh.getElementById("frame"));
    document.dispatchEvent(new Event("refreshed"));
  }
}

// Nodes that stay keep their focus, selection, scroll position and what was typed in them.
export function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes].filter((node) => !isBlank(node, fresh));
  const ids = new Set(wanted.map((node) => node.id));
  for (const node of [...old.childNodes]) {
    if (isBlank(node, old) || (node.id && !ids.has(node.id))) node.remove();
  }
  const byId = new Map([...old.children].map((node) => [node.id, node]));
  wanted.forEach((node, at) => {
    const here = old.childNodes[at];
    const match = node.id ? byId.get(node.id) : here?.nodeName === node.nodeName && !here.id && here;
    if (match) morph(match, node);
    if (!match || match !== here) old.insertBefore(match || node, here ?? null);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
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
