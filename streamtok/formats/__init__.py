"""Reads files into a `Spec` and saves a `Spec` as files. Each format has one module or folder."""
