"""Benchmarks, and the real vocabularies and text that they share with the tests."""
