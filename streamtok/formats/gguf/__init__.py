"""GGUF, the file format of llama.cpp: its metadata, the tokenizer in that metadata, and the families it names."""
