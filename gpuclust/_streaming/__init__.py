"""Bounded summaries of streams: feeding them, windowed HAC, the global step and labelling."""
