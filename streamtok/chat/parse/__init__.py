"""Reads a model's ids as an assistant's reply: content, reasoning and tool calls.

1. `syntax` compiles a `ReplyFormat` into a graph for the stream machine, and into patterns for what lies between parts.
   A `parser.ReplyParser` holds both, and opens streams.
2. The machine gives content and reasoning by itself. `markup` reads the markers between them, `calls` decides whether a
   call is whole, and the `bodies` of calls have a reader for each layout.
3. `stream` joins all that into neutral `events`, and makes `deltas` of those.
"""
