"""Runs an agent, or any command, where it sees only what it is shown. Most of it reads the disk.

| File | Job |
|---|---|
| `job` | What a sandbox is asked to run, and the command that it answers with. |
| `view`, `repository` | What is shown, what of that is read-only, and what is hidden. |
| `interface`, `running` | `ACPSandbox`, and its `run`. |
| `bubblewrap`, `container`, `starter` | The two sandboxes, and the script that both start with. |
| `homes`, `unlinked` | The folder with a confined agent's sessions, and safe ways into it. |
| `confinement`, `servers` | A session's setup, as it is in a sandbox. |
| `agent` | One confined agent: its start, and the sessions that it is given. |
| `references` | Names a sandbox, so that a private copy can be set up in it later. |
"""
