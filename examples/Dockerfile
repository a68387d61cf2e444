# An image for `Container("agents")`, with Claude and Codex. Add what your project's tests need.
#
#     podman build --tag agents examples/
#
# Install outside /root and /home: the sandbox mounts a home of its own. It also chooses the user
# and the entry point.
FROM node:22-bookworm-slim

# Python runs the library's hooks for Claude. Codex and dsh run their commands in bubblewrap.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git python3 ripgrep \
    && rm -rf /var/lib/apt/lists/*

RUN npm install --global \
    @agentclientprotocol/claude-agent-acp@0.117.1 \
    @agentclientprotocol/codex-acp@2.14.1
