"""`AsyncTokenizer` and its worker processes. Workers import this package too, so it must import nothing itself."""
