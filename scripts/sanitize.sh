#!/usr/bin/env bash
# Run the kernels' tests in a copy of the checkout: under AddressSanitizer and UBSan, on the portable vector code and
# then on the widest that this processor has; and those that use threads under ThreadSanitizer.
source scripts/common.sh
enter_copy

STREAMTOK_CFLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all" \
    "$python" setup.py -q build_ext --inplace

export PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1
under() {
    LD_PRELOAD="$(gcc -print-file-name="$1") $(gcc -print-file-name=libstdc++.so.6)" "$python" "${@:2}"
}
tests=(-m pytest -q --capture=sys -m "not heavy")

under libasan.so -c "import streamtok; assert streamtok.__file__.startswith('$(pwd -P)'), streamtok.__file__"
STREAMTOK_VECTORS=portable under libasan.so "${tests[@]}" -k "not every_code_point and not forked and not hostile_chats and not rewriting" \
    tests/encode/test_{pipelines,batches,turns,text}.py tests/encode/{models,splitters,normalizers} \
    tests/inputs/test_{batch,details}.py tests/decode tests/chat/apis/test_{frames,writing}.py tests/chat/prompt/test_guard*.py tests/tables/test_image.py
under libasan.so "${tests[@]}" tests/encode/test_pipelines.py tests/chat/template

# This build leaves out the vectors that are chosen when compiling, so that their portable twins are tested too.
find streamtok -name '*.so' -delete
rm -rf build
STREAMTOK_CFLAGS="-O1 -g1 -fsanitize=thread -DSTREAMTOK_PORTABLE" "$python" setup.py -q build_ext --inplace
# ThreadSanitizer cannot start where the system spreads addresses widely, so that is turned off for this process.
# The oracle has no instrumentation, so it is kept to one thread. Python keeps its own allocator, or the run takes long.
export PYTHONMALLOC=pymalloc TOKENIZERS_PARALLELISM=false
setarch -R env LD_PRELOAD="$(gcc -print-file-name=libtsan.so)" "$python" "${tests[@]}" --assert=plain \
    tests/encode/test_batches.py tests/chat/template/test_limits.py -k threads
