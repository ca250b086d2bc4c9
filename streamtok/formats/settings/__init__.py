"""Settings are what the files beside a vocabulary and the caller's options say: roles, templates and switches."""
