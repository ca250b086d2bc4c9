"""Compile the kernels: every .pyx in the package is one extension module."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True, "auto_pickle": False}
# The kernels count on the vectorizer, so the level is not left to CFLAGS. The sanitizers' build sets its own.
FLAGS = os.environ.get("STREAMTOK_CFLAGS", "-O3 -g0").split()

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
