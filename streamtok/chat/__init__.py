"""Turns chat messages into a prompt, in two steps that may run in different processes.

`request.prepare` checks a call and copies it into a `ChatRequest`, which is plain data. `prompts.Prompter` then renders
the chat template and encodes the text. Only the second step imports Jinja.
"""
