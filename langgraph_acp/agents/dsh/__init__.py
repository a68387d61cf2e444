"""The preset for dsh."""
