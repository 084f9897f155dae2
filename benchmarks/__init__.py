"""Speed and memory, each beside its baseline. `python benchmarks/run.py --help` says how to run them."""
