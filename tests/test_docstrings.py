"""The examples in the docstrings of the public names run, and give what they show."""

import doctest

import streamtok


def test_examples_give_what_they_show():
    # A public class names `streamtok` as its module and its methods do not, so a search by module would miss them.
    finder, runner = doctest.DocTestFinder(), doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    names = {name: getattr(streamtok, name) for name in streamtok.__all__}
    for name, value in names.items():
        for test in finder.find(value, name, module=False, globs=names):
            runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0
