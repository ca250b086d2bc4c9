"""Knows some control tokens by their names, as llama.cpp does.

A GGUF file has no `generation_config.json` to list the tokens that end a reply, and converters have often typed control
tokens as normal ones.
"""

from dataclasses import replace

from streamtok.formats.scored_vocab import Kind, ScoredVocab

_ENDS = {
    *(
        "<|endoftext|>",
        "<|end_of_text|>",
        "<｜end▁of▁sentence｜>",
        "<eos>",
        "[EOS]",
        "<EOT>",
        "▁<EOT>",
        "[EOT]",
        "[e~[",
    ),
    *("<|im_end|>", "<|ifm|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<end_of_turn>", "<turn|>"),
    *("<end_of_utterance>", "<|tool_response>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>"),
}
_INFILL = {
    *(form.format(part) for part in ("prefix", "suffix", "middle", "pad") for form in ("<|fim_{}|>", "<fim_{}>")),
    *(
        "<fim-prefix>",
        "<fim-suffix>",
        "<fim-middle>",
        "<fim-pad>",
        "<｜fim▁begin｜>",
        "<｜fim▁hole｜>",
        "<｜fim▁end｜>",
    ),
    *("▁<PRE>", "▁<SUF>", "▁<MID>", "<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"),
    *("<|repo_name|>", "<reponame>", "<|file_sep|>"),
}


def with_control_tokens(scored: ScoredVocab, eos_id: int | None) -> ScoredVocab:
    """The vocabulary with the right type for the known control tokens. In some vocabularies `</s>` is a bit of HTML."""
    kinds = list(scored.kinds)
    normal = scored.of_kind(Kind.NORMAL)
    for token in normal.keys() & {*_ENDS, *_INFILL, "</s>"}:
        if token != "</s>" or normal[token] == eos_id:
            kinds[normal[token]] = Kind.CONTROL
    return replace(scored, kinds=kinds)


def end_ids(scored: ScoredVocab) -> set[int]:
    """The ids of the known tokens that end a reply."""
    ends = {token: i for token, i in scored.of_kind(Kind.CONTROL, Kind.USER_DEFINED).items() if token in _ENDS}
    # A model with these tokens replies in several messages, so `<|end|>` ends only a message and not the reply.
    if "<|call|>" in ends or "<|calls|>" in ends:
        ends.pop("<|end|>", None)
    return set(ends.values())
