"""Runs jobs on real processes while faults fall, and checks the promises against what was seen outside."""
