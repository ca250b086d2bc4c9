"""Turns chat messages into a prompt, in two steps that may run in different processes.

`request.prepare` checks a call and copies it into a `ChatRequest`, which is plain data; `body` does so for a client's
JSON. `prompts.Prompter` then renders the chat template and encodes the text, or `extending.Extender` does so for the
next turn alone. Only the second step imports Jinja. `replies` goes the other way, from sampled ids to a message.
"""
