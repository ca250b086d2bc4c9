"""From a source's bytes to a checked spec. A file is told by its content; its suffix only settles what is damaged."""

import re
from pathlib import PurePath

from streamtok.errors import LoadError
from streamtok.formats.checks import check_added_tokens
from streamtok.formats.configuring import with_settings, with_switches
from streamtok.formats.fields import object_of
from streamtok.formats.files import Source, blame
from streamtok.formats.options import BERT, Options
from streamtok.formats.settings import read_settings
from streamtok.formats.tokenizer_json import read_tokenizer_json
from streamtok.spec import Spec, WordPiece


def read_spec(source: Source, options: Options) -> Spec:
    """The spec of a source in any format."""
    settings = read_settings(source.companions, options)
    with blame(source.main.name):
        spec = read_tokenizer_json(object_of(source.main.data))
        spec = with_switches(with_settings(spec, settings, believe_ids=False), options)
        check_added_tokens(spec)
    return spec
