"""Each agent's words for the tests that run on all of them, and its inventory of tools.

A function returns directives for the lab's scripted model. Paths are absolute.

    read(path), listing(folder), search(word, folder), write(path, text)
    edit(path, old, new, *, everywhere=False)   with any read that the agent demands first
    subagent(directives)                        None if the preset switches subagents off
    mcp(server, tool, arguments)
    call(tool, arguments)                       only if a plain call does not reach every tool
    offered(model_requests)                     every tool that the model could call

`HARMLESS` and `OFF` are sets of tools. `ASKED` maps a tool to its kind and the arguments of a
sample call, in which "{path}" stands for a file outside `cwd`.
"""
