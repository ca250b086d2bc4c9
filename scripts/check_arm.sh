#!/usr/bin/env bash
# Cross-compile for Linux on aarch64, and run the kernels' tests there under qemu, on Debian 12's Python.
# It needs the packages gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user. Debian's Python is only unpacked.
source scripts/common.sh
root=$scratch/root
mkdir -p "$scratch"/apt/{lists,archives}/partial
touch "$scratch/apt/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$scratch/apt" -o Dir::State::status="$scratch/apt/status" -o Dir::Cache="$scratch/apt")
"${apt[@]}" -o APT::Update::Post-Invoke::= update
"${apt[@]}" install --download-only --no-install-recommends python3.11 libpython3.11-dev libstdc++6
for package in "$scratch"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done

# This script becomes sys.executable, so that the processes which tests start are emulated too.
other=$root/usr/bin/python
cat >"$other" <<END
#!/bin/sh
exec qemu-aarch64 -cpu cortex-a72 -L "$root" -0 "$other" "$root/usr/bin/python3.11" "\$@"
END
chmod +x "$other"

enter_copy
packages=$root/usr/lib/python3/dist-packages
uv pip install --python "$python" --target "$packages" --python-platform aarch64-manylinux_2_28 --python-version 3.11 \
    --only-binary :all: --requirements pyproject.toml --group test-core pip
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" SETUPTOOLS_EXT_SUFFIX=.so STREAMTOK_CFLAGS="-O0 -g0" \
    CFLAGS="-DNDEBUG -fwrapv -I$root/usr/include/python3.11 -idirafter $root/usr/include" \
    "$python" setup.py -q build_ext --inplace

"$other" -c "from streamtok.encode.splitters._scanner import VECTORS; assert VECTORS == 'neon', VECTORS"
"$other" -m pytest -q tests/encode/test_text.py tests/decode/test_deltas.py tests/test_threads.py \
    tests/encode/splitters/test_scanner.py -k "masks or each_kind or utf8 or deltas or alone or random_pipelines" \
    tests/encode/test_pipelines.py::test_random_pipelines_equal_tokenizers\[{0..59}\]
