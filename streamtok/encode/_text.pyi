MAX_TEXT_LENGTH: int

def repair(text: str) -> str:
    """The text with each surrogate pair joined and each lone surrogate made U+FFFD."""
