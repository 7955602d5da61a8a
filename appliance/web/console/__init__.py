"""The web console and the JSON API. They talk to the service only through the store.

`app` puts it together. `access` decides who is asking, and every route but those of `sign_in` and
/healthz depends on it. Each page is one module and one template, and reads the store in one
transaction. Whatever changes something is a route of the API, which pages call from `console.js`;
so a script can do all that an analyst can, under the same checks.

Names in traffic are written by attackers. Templates escape everything, scripts and styles come only
from `static`, and `wording.visible` spells out characters that would hide or reorder text.
"""
