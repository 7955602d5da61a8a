"""Model, scores, cases, drift and reviews."""
