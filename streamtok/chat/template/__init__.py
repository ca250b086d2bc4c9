"""Renders a chat template in a sandbox, and records for each character whether the template itself wrote it.

The guard rests on that record. `_marked` and `tracking` carry it through the template's operations on strings, which
`compiler` and `sandbox` route to them.
"""
