"""Labelled data: loaders and the traffic simulator."""
