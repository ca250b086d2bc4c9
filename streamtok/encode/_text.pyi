MAX_TEXT_LENGTH: int
HAS_WIDE_VECTORS: bool

def repair(text: str) -> str:
    """The text with each surrogate pair joined and each lone surrogate made U+FFFD."""
