"""The drift study: a model that knows only loud exfiltration meets the obfuscated kind.

`traffic` makes the days, and a `design` measures them. `runs` drives the product's loop, with an
`analyst` who answers what is put to it, beside the `published` design. `result` holds what happened.
"""
