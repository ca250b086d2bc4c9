#!/usr/bin/env bash
# What can be checked of macOS and of GitHub without them: Clang accepts the kernels' C, and the workflow is valid.
source scripts/common.sh
include=$("$python" -c "import sysconfig; print(sysconfig.get_path('include'))")
find streamtok -name '*.c' -print0 | xargs -0 clang -fsyntax-only -Werror=implicit-function-declaration -I"$include"
clang --target=aarch64-linux-gnu -fsyntax-only -x c $(find streamtok -name '*.h')

micromamba create --yes --quiet --prefix "$scratch/env" --channel conda-forge actionlint
"$scratch/env/bin/actionlint"
