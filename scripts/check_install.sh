#!/usr/bin/env bash
# Install outside the checkout, and run the demo: from a wheel, built from the sdist, with the lowest versions that
# pyproject.toml allows, which are then tested; and from a git URL with the newest.
source scripts/common.sh
cd "$scratch"
export STREAMTOK_CFLAGS="-O0 -g0" # This checks what is packaged, so optimized builds would be wasted.

git clone -q "$checkout" source
uv venv --python "$python" lowest
declared() {
    "$python" -c "import sys, tomllib; p = tomllib.load(sys.stdin.buffer); print(*$1, sep='\n')" <source/pyproject.toml
}
declared "p['build-system']['requires']" | uv pip install --python lowest --resolution lowest-direct -r -
# The versions are pinned first, so that the tests' own tools can neither raise them nor be lowered with them.
uv pip compile --python lowest --resolution lowest-direct --all-extras source/pyproject.toml -o lowest.txt
uv pip install --python lowest -r lowest.txt --group source/pyproject.toml:test-core build pip
lowest/bin/python -m build --no-isolation --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
uv pip install --python lowest --no-deps dist/*.whl
lowest/bin/streamtok demo | grep . >/dev/null
echo "The demo runs from a wheel that was built from the sdist"

rm -r source/streamtok # The tests must import the wheel.
cd source
# Old releases use what their own dependencies have since deprecated.
../lowest/bin/python -m pytest -q -m "not heavy" -W ignore::DeprecationWarning tests/released/test_released.py \
    tests/cli/test_commands.py tests/server/test_{routes,streaming}.py tests/formats/test_tokenizer_json.py
HF_HUB_CACHE=$scratch/hub ../lowest/bin/streamtok count hello --model openai-community/gpt2 | grep -x 1
cd ..

"$python" -m venv newest
newest/bin/pip install -q "git+file://$checkout"
newest/bin/streamtok demo | grep . >/dev/null
echo "The demo runs from a git URL"
