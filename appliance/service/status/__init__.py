"""What the service says of itself.

health         the problems that fail /healthz and `exfilwatch status`
status_report  the status that those and the console read from the store
metrics        the same for Prometheus
"""
