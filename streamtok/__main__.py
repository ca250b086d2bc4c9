"""`python -m streamtok`."""

from streamtok.cli import main

if __name__ == "__main__":
    main()
