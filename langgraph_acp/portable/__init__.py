"""Turns what is on one machine's disk into saves, and back. It knows nothing of a graph.

A *save* holds what is new since the save before it. Nearly everything here blocks.

| File | Job |
|---|---|
| `saves` | What all saves have in common, and the chain that they form. |
| `calls` | When a call on one worker is the call that was approved on another. |
| `session_saves`, `session_disk` | A session's files as saves, and in the agent's folder. |
| `packs` | Git's objects as packs, and those that no save may hold. |
| `mark` | How far this machine's private copy and the checkpointer agree. |
| `copy_repository`, `copy_files` | Reading and writing the copy's `.git`, and writing its files. |
| `copy_saves`, `catch_up` | A copy as saves, and bringing one up to date from them. |
"""
