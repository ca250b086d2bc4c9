"""Text to ids: added tokens, normalizers, splitters, the models, safe cuts, offsets and model inputs."""
