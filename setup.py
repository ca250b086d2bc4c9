"""Compile the kernels: every .pyx in the package is one extension module.

A machine that cannot compile them is told what it lacks, before any long work starts.
"""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}
# The kernels count on the vectorizer, so the level is not left to CFLAGS. The sanitizers' build sets its own.
FLAGS = os.environ.get("STREAMTOK_CFLAGS", "-O3 -g0").split()


def check_machine() -> None:
    """Stop with advice if this machine cannot build the kernels."""
    if os.name != "posix":
        sys.exit("streamtok needs Linux or macOS. On Windows, run `wsl --install`, and install streamtok inside WSL.")
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))[0]
    if not shutil.which(compiler):
        sys.exit(
            f"streamtok needs a C compiler, and `{compiler}` was not found. Install one, or name yours in CC:\n"
            "  Debian, Ubuntu:  sudo apt install build-essential\n"
            "  Fedora, RHEL:    sudo dnf install gcc\n"
            "  macOS:           xcode-select --install"
        )
    header, version = Path(sysconfig.get_path("include"), "Python.h"), sysconfig.get_python_version()
    if not header.exists():
        sys.exit(
            f"streamtok needs Python's C headers, and {header} was not found. Install them:\n"
            f"  Debian, Ubuntu:  sudo apt install python{version}-dev\n"
            f"  Fedora, RHEL:    sudo dnf install python{version}-devel"
        )


check_machine()
kernels = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[str(source.parent)],
        depends=[str(header) for header in source.parent.glob("*.h")],
        extra_compile_args=FLAGS,
        extra_link_args=FLAGS,
    )
    for source in sorted(Path("streamtok").rglob("*.pyx"))
]
# Cython's own support code is most of a kernel's size. It is built once, and shared.
RUNTIME = "streamtok._runtime"
runtime = Extension(RUNTIME, ["streamtok/_runtime.c"], extra_compile_args=FLAGS, extra_link_args=FLAGS)

setup(
    ext_modules=cythonize([*kernels, runtime], compiler_directives=DIRECTIVES, shared_utility_qualified_name=RUNTIME),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
