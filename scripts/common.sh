# What the checks share. Each is run from the checkout with the Python of its virtual environment as the first argument,
# and works in a scratch folder that is removed at the end.
set -euo pipefail
python=$1
checkout=$(pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONDONTWRITEBYTECODE # Tests start many interpreters, and each would compile every module anew.

uv() {
    "$python" -m uv --quiet "$@"
}

# Go to a copy of the checkout. It brings the C that Cython has made, which suits every Python and every processor.
enter_copy() {
    mkdir "$scratch/source"
    { git ls-files -z --cached --others --exclude-standard && find streamtok -name '*.c' -print0; } |
        xargs -0 tar -c | tar -x -C "$scratch/source"
    cd "$scratch/source"
    find streamtok -name '*.c' -exec touch {} + # C that is older than the installed Cython would be made anew.
}
