"""Two first looks at the product, on a simulated network whose attacker changes tactics.

`narrated` is `exfilwatch demo`. It runs eight days of the drift study with a simulated analyst, and
prints each day.

`served` is `exfilwatch demo --serve`. It runs the real service and console in a temporary folder, and
the newcomer is the analyst. `story` is its source of traffic, and `advice` picks the guide that is
shown above every page.

Both take their days from the study's `Traffic`. Their numbers differ because their analysts do: a
person must find the hidden tunnels among ten reviews, so the served demo makes those tunnels larger.
"""
