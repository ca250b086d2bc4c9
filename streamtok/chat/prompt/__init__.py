"""This package makes the ids of a prompt from a conversation."""
