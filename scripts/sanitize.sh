#!/usr/bin/env bash
# Run the kernels' tests under AddressSanitizer and UBSan, on the portable vector code, in a copy of the checkout.
set -euo pipefail
python=$1
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$copy"
cd "$copy"

STREAMTOK_CFLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -DSTREAMTOK_PORTABLE" \
    "$python" setup.py -q build_ext --inplace

LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
export LD_PRELOAD PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0
"$python" -c "import streamtok; assert streamtok.__file__.startswith('$(pwd -P)'), streamtok.__file__"
"$python" -m pytest -q --capture=sys -m "not heavy" -k "not every_code_point" \
    tests/encode/test_pipelines.py tests/encode/models tests/encode/splitters tests/encode/normalizers \
    tests/decode tests/chat/test_guard.py tests/tables/test_image.py
