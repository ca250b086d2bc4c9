"""The script that a worker runs: python -P launch.py PARENT_PID TABLES_DESCRIPTOR [SETUP_MODULE ARGUMENT...].

It stands in for the `__init__` of the package around it. So the worker has the parent's very streamtok, whatever the
import path holds, and loads none of the facade, which `python -m` would.
"""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()  # Importing makes no garbage.
    package = type(sys)("streamtok")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]  # noqa: PTH120
    sys.modules.setdefault("streamtok", package)

    from streamtok.pool.worker import main

    gc.freeze()
    gc.enable()
    main(*sys.argv[1:])
