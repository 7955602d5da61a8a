"""All that a browser shows.

    console      the pages and the JSON API of a running service
    reports      single files that `--report` writes, and that open offline
    charts       every chart, for both
    formatting   times, sizes and names, as the console's pages write them

Pages are Jinja templates that are filled on the server, and charts are SVG drawn by matplotlib. There
is no build step, and no page fetches anything from another host.

Names in traffic are written by attackers. So templates escape every value, each page has a content
security policy that allows no inline script, and no chart holds a name.
"""
