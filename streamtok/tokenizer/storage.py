"""Loading, saving and pickling."""

from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

from streamtok.encode.models.merges import with_listed_merges
from streamtok.errors import LoadError
from streamtok.formats.settings.options import HUB, checked
from streamtok.formats.sources import StrPath, blame, gather, locate
from streamtok.loading import load_packed, load_source
from streamtok.tables.packing import pack, unpack
from streamtok.tokenizer.defaults import Defaults

_BUILTIN = Path(__file__).parent.parent / "data" / "builtin"
_PICKLE_FORMAT = 1


class Storage(Defaults):
    """The ways into and out of a tokenizer."""

    @classmethod
    def from_pretrained(
        cls, source: StrPath, *, subfolder: str | None = None, gguf_file: str | None = None, **options: Any
    ) -> Self:
        """Load from a hub id, a folder or a file. A local path never touches the network, and no remote code is run.

        `revision`, `token`, `cache_dir`, `force_download` and `local_files_only` go to `huggingface_hub`.
        The other options are those of `from_file`.
        """
        hub = {name: options.pop(name) for name in HUB if name in options}
        checked({name: value for name, value in options.items() if name != "merges_file"})  # before any download
        return cls.from_file(locate(source, subfolder=subfolder or "", gguf_file=gguf_file, hub=hub), **options)

    @classmethod
    def from_file(
        cls, file: StrPath | IO[bytes], *, merges_file: StrPath | IO[bytes] | None = None, **options: Any
    ) -> Self:
        """Load from a path or an open binary file in any format; what cannot be tokenized exactly is a `LoadError`.

        A path with a standard name, such as `vocab.txt`, is read with the settings that lie beside it. Options
        override those settings and have their names: `pad_token`, `padding_side`, `do_lower_case` and so on.
        A rank file that is not known takes `pattern` and `special_tokens`.
        """
        shaping = checked(options)
        source = gather(file, merges_file)
        tables = load_source(source, shaping)
        with blame(source.main.name):
            return cls(tables)

    @classmethod
    def builtin(cls) -> Self:
        """A small byte-level BPE tokenizer with the ChatML tokens and template, for offline demos and tests."""
        return cls.from_file(_BUILTIN / "tokenizer.json")

    def save_pretrained(self, folder: StrPath) -> tuple[str, ...]:
        """Write `tokenizer.json` and its config, for this library, `tokenizers` and `transformers`; return the paths.

        Each file appears whole or not at all, and files of an earlier tokenizer that would contradict them go.
        """
        from streamtok.formats.save import save

        # The saved class is a generic one, for which `transformers` would not know that BERT needs type ids.
        config = replace(self._config, model_input_names=tuple(self.model_input_names))
        return save(replace(with_listed_merges(self._tables.spec()), config=config), Path(folder))

    # A pickle holds the packed spec and nothing compiled, so that every later release can open it.

    def __getstate__(self) -> tuple[int, bytes, bytes, bytes]:
        return _PICKLE_FORMAT, bytes(self._tables["outline"]), bytes(self._tables["model"]), pack(self._config)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_FORMAT:
            raise LoadError(f"this tokenizer was pickled by a later streamtok, in format {state[0]}; upgrade streamtok")
        _, outline, model, config = state
        type(self).__init__(self, load_packed(outline, model), unpack(config))
