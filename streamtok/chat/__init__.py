"""From messages to a prompt, in two steps that may run in different processes.

1. `request.prepare` checks a call and gives a `Request`, which is plain data.
2. `prompts.Prompter` renders it and encodes it, within a budget and under the guard. This step imports Jinja.
"""
