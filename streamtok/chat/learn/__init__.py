"""Learns what a chat template takes and what it writes, by having it render made-up messages."""
