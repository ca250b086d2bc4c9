"""Turns one spec into another: the spec becomes a draft, the draft is changed, and a new spec is made of it."""
