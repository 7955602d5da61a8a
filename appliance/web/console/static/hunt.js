// Fills a page with the archive's answer. Each search is audited, so it is made once, and again only on request.

import { fetchPage, parse } from "./live.js";

async function search() {
  const place = document.getElementById("lookups");
  if (!place || place.ariaBusy) return;
  place.ariaBusy = "true";
  const html = await fetchPage(place.dataset.lookups).catch(() => null);
  place.ariaBusy = null;
  if (html !== null) place.replaceChildren(...parse(html).body.childNodes);
  else place.replaceChildren(document.getElementById("unsearched").content.cloneNode(true));
}

document.addEventListener("click", ({ target }) => target.closest("[data-again]") && search());
search();
