"""The preset for Qwen Code."""
