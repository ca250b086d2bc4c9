"""From messages to a prompt, in two steps that may run in different processes.

1. `request.prepare` checks a call and gives a `Request`, which is plain data.
2. `prompts.Prompter` renders it and encodes it, within a budget and under the guard. This step imports Jinja.

The guard rests on one fact about each rendered character: whether the template wrote it. `_marked` and `tracking`
carry that fact through the template's operations, which `compiler` and `sandbox` route to them.
"""
