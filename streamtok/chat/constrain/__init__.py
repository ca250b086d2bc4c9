"""Writes xgrammar's structural tag for a whole reply, from the model's format and what a request asks for.

The tag is one grammar of our own, and not xgrammar's JSON Schema format. That format knows only some models' notations,
passes over keywords that it cannot follow, and lets a string hold the token that ends the turn.

    schemas (keywords) ─▶ shapes ─▶ values ─▶ strings (patterns), numbers ─▶ rules ◀─ reply
"""

from streamtok.chat.constrain.reply import Fields, OtherFormat, Start, constrains, start_of, structural_tag

__all__ = ["Fields", "OtherFormat", "Start", "constrains", "start_of", "structural_tag"]
