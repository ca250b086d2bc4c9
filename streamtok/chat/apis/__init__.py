"""Holds one file for each API that clients speak. It reads a body into a conversation, and writes events as bytes."""
