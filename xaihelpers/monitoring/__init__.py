"""Statistical tests of an out-of-time sample against a frozen model's development baseline."""
