# This kernel has a C interface alone: see _text.pxd.
