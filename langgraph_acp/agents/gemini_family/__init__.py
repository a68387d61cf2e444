"""What the presets for Gemini CLI and for its fork, Qwen Code, have in common."""
