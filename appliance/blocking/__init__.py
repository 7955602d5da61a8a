"""Blocking a case's domains through a response policy zone (RPZ).

While it scores, the service notes who uses which zones (`usage`) and what each channel's names have
in common (`covers`). From these, `targets` chooses the name to block for each domain of a case, or
the reason to refuse. The shell and the console act through `actions`, which has the service judge
once more before a block is stored. `publishing` then writes the blocks in force as a `zone`.
"""
