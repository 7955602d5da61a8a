"""Why a kernel of the second stage stopped."""

DONE, CHANNEL_TIPPED, DOMAIN_TIPPED, CLIENT_TIPPED, RUN_TIPPED, JOINED, GREW, SAMPLED = range(8)
