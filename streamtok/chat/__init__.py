"""Stands between a client's JSON and an engine's ids, in both directions.

A request is read into a `Conversation`, which `prompt` fits to the chat template, renders and encodes. A reply's ids
go through `parse` to neutral events, which `apis` writes as a response. `learn` finds out what a template takes and
how its model replies, and a `ChatModel` keeps that. Jinja is imported only when a template is first used.
"""
