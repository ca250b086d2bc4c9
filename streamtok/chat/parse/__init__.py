"""From a model's ids to an assistant's message: content, reasoning and tool calls.

1. `learning` finds a `ReplyFormat` by having the chat template write messages, and `declared` reads one from a
   `response_template`. This step imports Jinja, and runs once for each template.
2. `syntax` compiles the format into a graph for the stream machine, and into patterns for what lies between parts.
3. `stream.ReplyDecoder` walks that graph. The machine gives content and reasoning by itself; `markup` reads the rest.
"""
