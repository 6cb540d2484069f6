"""The sources of guests. `interface.py` says what each must offer."""
