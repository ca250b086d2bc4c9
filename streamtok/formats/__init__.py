"""Files into and out of a `Spec`: one module a format. A load from the cache imports only `files` and `options`."""
