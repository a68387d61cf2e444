"""Owns agents' processes and live turns, on a background event loop."""
