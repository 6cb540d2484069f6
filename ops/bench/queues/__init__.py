"""One queue a module, each a program that `program.py` describes, with its pinned environment beside it."""
