"""The command `sglang`. Each process that SGLang spawns imports this module again, and so gets the mocks."""

import standin_mocks  # noqa: F401

if __name__ == "__main__":
    from sglang.cli.main import main

    main()
