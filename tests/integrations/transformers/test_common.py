"""The tokenizer tests of `transformers` itself, from the source distribution of the installed version."""

import importlib
import subprocess
import sys
import tarfile
import types
import unittest

import pytest
import transformers

from streamtok import Tokenizer
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer, on_our_kernels
from tests import support

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def common(tmp_path_factory, pytestconfig):
    pytestconfig.addinivalue_line("markers", "slow: used by the tests of transformers")
    folder, release = tmp_path_factory.mktemp("sdist"), f"transformers=={transformers.__version__}"
    download = ["download", "-q", "--no-deps", "--no-binary", "transformers", "-d", folder, release]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    tests = folder / "tests"
    (tests / "fixtures").mkdir(parents=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        for member in archive:
            if member.isfile() and member.name.split("/")[1:-1] == ["tests"]:
                (tests / member.name.rpartition("/")[2]).write_bytes(archive.extractfile(member).read())
    # The distribution leaves out the text that the tests read.
    (tests / "fixtures/sample_text.txt").write_text("\n".join(support.corpus_sample("english", 20, 200)), "utf-8")
    package = types.ModuleType("tests_of_transformers")
    package.__path__ = [str(tests)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, package.__name__, package)
        yield importlib.import_module(f"{package.__name__}.test_tokenization_common")


def outcomes(mixin, names=None, **members):
    """The tests that passed, the reasons of those that skipped themselves, and the errors of the others."""
    case = type("Case", (mixin, unittest.TestCase), members)
    names = unittest.defaultTestLoader.getTestCaseNames(case) if names is None else names
    result = unittest.TestResult()
    unittest.TestSuite(map(case, names)).run(result)

    def by_name(pairs):
        return {getattr(test, "test_case", test).id().rpartition(".")[2]: text for test, text in pairs}

    skipped, failed = by_name(result.skipped), by_name(result.failures + result.errors)
    return set(names) - skipped.keys() - failed.keys(), skipped, failed


def adapted(cls, pretrained_name=None, **options):
    """In place of the tests' own loader. Options that our loader lacks go to the adapter's class."""
    if options:
        return cls.tokenizer_class.from_pretrained(pretrained_name or cls.tmpdirname, **options)
    return Tokenizer.from_pretrained(pretrained_name or cls.tmpdirname).as_transformers()


@pytest.mark.parametrize(
    ("mixin", "model", "class_name"),
    [
        ("TokenizerTesterMixin", "bert-uncased", "TokenizersBackend"),
        ("TokenizerTesterMixin", "t5", "T5Tokenizer"),
        ("TokenizersBackendTesterMixin", "roberta", "RobertaTokenizer"),
    ],
)
def test_we_pass_all_that_the_stock_class_passes(common, mixin, model, class_name):
    stock, source = getattr(transformers, class_name), {"from_pretrained_id": [str(support.model_path(model))]}
    loader = {"get_tokenizer": classmethod(adapted)} if class_name == "TokenizersBackend" else {}
    ours = on_our_kernels(stock)
    assert issubclass(ours, TransformersTokenizer)
    passed, skipped, failed = outcomes(getattr(common, mixin), tokenizer_class=ours, **source, **loader)
    print(f"{len(passed)} passed; skipped: {skipped}; failed: {sorted(failed)}")
    _, _, failed_by_stock = outcomes(getattr(common, mixin), list(failed), tokenizer_class=stock, **source)
    assert not {name: error for name, error in failed.items() if name not in failed_by_stock}
    assert len(passed) >= 9 * len(failed) and len(passed) > 2 * len(skipped)
