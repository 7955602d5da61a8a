"""The drift study: a model that knows only loud exfiltration meets the obfuscated kind.

`traffic` makes the days, `analyst` answers what is put to it, `runs` drives the product's pipeline
and loop through the days in both designs, and `result` holds and sums up what happened.
"""
