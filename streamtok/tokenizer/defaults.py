"""The defaults of a tokenizer's calls. Assigning one changes that tokenizer alone, never its copies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from streamtok.arguments import check_choice, check_count
from streamtok.inputs.options import SIDES
from streamtok.spec import Side
from streamtok.tokenizer.vocabulary import Vocabulary

# What `transformers` reports for a model without a limit.
_NO_LIMIT = int(1e30)
_HIGHEST_LIMIT = 2**63 - 1


class Defaults(Vocabulary):
    """What a call does about the options that it is not given."""

    @property
    def padding_side(self) -> Side:
        """Where padding goes: `"right"`, or `"left"` for generation."""
        return self._config.padding_side

    @padding_side.setter
    def padding_side(self, side: Side) -> None:
        self._config = replace(self._config, padding_side=check_choice("padding_side", side, SIDES))

    @property
    def truncation_side(self) -> Side:
        """The end from which truncation drops tokens."""
        return self._config.truncation_side

    @truncation_side.setter
    def truncation_side(self, side: Side) -> None:
        self._config = replace(self._config, truncation_side=check_choice("truncation_side", side, SIDES))

    @property
    def model_max_length(self) -> int:
        """The `max_length` of a call that truncates or pads without one; `int(1e30)` if the model states none."""
        return self._config.model_max_length or _NO_LIMIT

    @model_max_length.setter
    def model_max_length(self, length: int | None) -> None:
        length = _NO_LIMIT if length is None else check_count("model_max_length", length, 1)
        self._config = replace(self._config, model_max_length=None if length > _HIGHEST_LIMIT else length)

    @property
    def model_input_names(self) -> list[str]:
        """The fields that calling the tokenizer gives without being asked."""
        if self._config.model_input_names is not None:
            return list(self._config.model_input_names)
        # BERT reads a pair wrongly without type ids, and other models refuse them even where the template has them.
        if self.kind == "wordpiece" and self._tables.outline.framing.pair[-1].type_id:
            return ["input_ids", "token_type_ids", "attention_mask"]
        return ["input_ids", "attention_mask"]

    @property
    def split_special_tokens(self) -> bool:
        """Whether special tokens in the text are encoded as plain text."""
        return self._config.split_special_tokens

    @split_special_tokens.setter
    def split_special_tokens(self, split: bool) -> None:
        self._config = replace(self._config, split_special_tokens=bool(split))

    @property
    def chat_template(self) -> str | dict[str, str] | None:
        """The chat template, or a dict of them by name if the model has several."""
        templates = self._config.chat_templates
        return dict(templates) if templates.keys() - {"default"} else templates.get("default")

    @chat_template.setter
    def chat_template(self, template: str | Mapping[str, str] | None) -> None:
        templates = {} if template is None else {"default": template} if isinstance(template, str) else template
        if not isinstance(templates, Mapping) or not all(isinstance(text, str) for text in templates.values()):
            raise TypeError("chat_template must be a str, a dict of them by name, or None")
        self._config = replace(self._config, chat_templates=dict(templates))

    def with_padding(
        self,
        length: int | None = None,
        direction: Side = "right",
        pad_id: int | None = None,
        pad_token: str | None = None,
    ) -> Self:
        """A tokenizer on the same tables that pads to `length`, or else to the longest row, unless a call says not to.

        It pads with `pad_id` or `pad_token`, or else with this tokenizer's pad token.
        """
        length = None if length is None else check_count("length", length, 1)
        side = check_choice("direction", direction, SIDES)
        twin = self._with_config(replace(self._config, padding=True, pad_length=length, padding_side=side))
        if pad_id is not None:
            twin.pad_token_id = pad_id
            if pad_token not in (None, twin.pad_token):
                raise ValueError(f"pad_id={pad_id} is {twin.pad_token!r}, not {pad_token!r}; pass just one of them")
        elif pad_token is not None:
            twin.pad_token = pad_token
        elif twin.pad_token_id is None:
            raise ValueError("this tokenizer has no pad token; pass one, such as pad_id=tok.eos_token_id")
        return twin

    def with_truncation(self, max_length: int) -> Self:
        """A tokenizer on the same tables that truncates to `max_length`, unless a call says not to."""
        return self._with_config(replace(self._config, truncation_length=check_count("max_length", max_length, 1)))
