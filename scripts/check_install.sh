#!/usr/bin/env bash
# Install from a wheel, an sdist and a git URL, each outside the checkout, and run the demo.
set -euo pipefail
python=$1
checkout=$(pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export STREAMTOK_CFLAGS=-O0 # This checks what is packaged, so three optimized builds would be wasted.

git clone -q "$checkout" source
"$python" -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
for source in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
    "$python" -m venv --clear venv
    venv/bin/pip install -q "$source"
    venv/bin/streamtok demo >demo.txt
    test -s demo.txt
    echo "The demo runs from $source"
done
