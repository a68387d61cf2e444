"""Records, restores, copies and merges the files that agents work on. It knows nothing of a graph.

Nearly everything here blocks. The files, from the bottom up:

| File | Job |
|---|---|
| `kinds` | `TrackedFolder` and `PrivateCopy`, as the user gives them. |
| `git`, `locks`, `disk` | Running git, locks across processes, and reading a folder as it is. |
| `repository`, `clone` | The user's repository, which is only ever read, and a copy's own. |
| `objects`, `journal`, `store` | What is kept for a `cwd`: contents in git, history in SQLite. |
| `ignoring`, `snapshot`, `difference` | What a folder holds, and what changed in it. |
| `planning`, `writing` | What changes come to in a folder as it is, and putting that there. |
| `holders`, `folder`, `copies` | Who has a folder, what is done under its lock, and copies. |
| `work`, `unsaved`, `idle` | A turn's recorded work, a copy's other work, and idle copies. |
| `hold`, `changes` | What the graph calls, and what the user does. |
| `cleanup`, `homes`, `listing` | `forget` and `prune`. |
"""
