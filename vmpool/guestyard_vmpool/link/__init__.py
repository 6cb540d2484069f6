"""The host's side of a guest's runner. Other packages use it through `Guest`."""
