#!/usr/bin/env bash
# Build for a Python from conda-forge and test there: check_python.sh PYTHON VERSION, such as 3.14, or 3.14t without
# the GIL. Any further arguments are run by that Python in place of the tests, on an optimized build.
source scripts/common.sh
version=$2
shift 2
if [[ $version == *t ]]; then kind=python-freethreading; else kind=python-gil; fi
micromamba create --yes --quiet --prefix "$scratch/env" --channel conda-forge "$kind=${version%t}" pip
other=$scratch/env/bin/python

cython=$("$python" -c "import Cython; print(Cython.__version__)") # Another version would make the C anew.
uv pip install --python "$other" --group test-core "Cython==$cython" setuptools
enter_copy
(($#)) || export STREAMTOK_CFLAGS="-O0 -g0"
uv pip install --python "$other" --no-build-isolation-package streamtok --editable ".[all]"

if (($#)); then
    "$other" "$@"
else
    # Every object is larger without the GIL, so the test of a stream's size does not hold there.
    "$other" -m pytest -q -m "not heavy" -k "not an_open_stream_is_small" tests/test_threads.py tests/released/test_released.py \
        tests/encode/test_{batches,turns}.py tests/decode/test_{stream,deltas,iterators}.py \
        tests/chat/parse/test_stream.py tests/chat/template/test_limits.py tests/pool/test_lifecycle.py
fi
