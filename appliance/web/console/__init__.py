"""The web console and the JSON API. They talk to the service only through the store.

The way of a request:

    app         puts the application together, and turns errors into answers
    guard       checks every request first; only /login and /healthz are public
    access      who is asking, and whether their role allows the route
    sign_in     the login page, with `passwords` for hashing and for limits on guessing
    pages       what people read, with `rendering`, `subject`, `responses` and `coverage` to fill them
    lookups     the archive's answers, for the pages of hosts and domains
    api         what scripts read, and every change

Whatever changes something is a route of the API, which pages call from `console.js`;
so a script can do all that an analyst can, under the same checks.

Names in traffic are written by attackers. Templates escape everything, scripts and styles come only
from `static`, and `formatting.visible` spells out characters that would hide or reorder text.
"""
