"""The chat templates of real models, for tests that run on each of them."""

from functools import lru_cache

from benchmarks import templates
from tests.support import shared_file, templates_path


def names():
    """The names of all that are at hand, without TRL's copies for training."""
    templates_path()
    return [name for name in templates.paths() if not name.endswith("_training")]


def source(name):
    """A test that names a template which cannot be fetched skips where the folder `shared` is missing."""
    templates_path()
    if name not in templates.paths():
        shared_file(name)
    return templates.source(name)


@lru_cache(16)
def tok_for(name):
    """A tokenizer with this template and its markers. All tests share it, so assign only to a `copy.copy` of it."""
    return templates.tokenizer(source(name))


def training_names():
    """TRL's own copies, in which `{% generation %}` marks the assistant's text."""
    templates_path()
    return [name for name in templates.paths() if name.endswith("_training")]
