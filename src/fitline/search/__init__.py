"""Trying changes to a formula on a bounded sample of its rows."""
