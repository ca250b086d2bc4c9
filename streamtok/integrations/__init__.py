"""Lets other libraries use a streamtok tokenizer. Each host has a module, which is imported only when asked for."""
