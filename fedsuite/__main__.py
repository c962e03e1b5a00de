"""`python -m fedsuite`."""

import importlib

if __name__ == "__main__":
    importlib.import_module("fedsuite.cli").main()
