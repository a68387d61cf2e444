"""Qwen Code's tools, by what is done about each."""

# An `ask` rule overrides the allow rules of the user and the folder, and a server's `trust`.
ASKED = (
    *("read_file", "zoom_image", "grep_search", "glob", "list_directory", "lsp"),
    *("run_shell_command", "monitor", "exec", "edit", "write_file", "notebook_edit", "image_gen"),
    *("web_fetch", "web_search", "read_mcp_resource", "mcp__*"),
)
# These touch only the conversation. `tool_call` is judged as the tool that it calls.
HARMLESS = ("todo_write", "tool_search", "get_goal", "update_goal", "report_findings", "task_stop")
# An approval does not answer the first, and the others act after the turn has ended.
UNUSABLE = ("ask_user_question", "cron_create", "loop_wakeup")
UNASKING = (
    # These change files unasked, or let later calls do so: a subagent approves its own edits.
    *("agent", "create_sub_session", "team_create", "workflow", "skill", "save_memory"),
    *("enter_worktree", "exit_worktree", "enter_plan_mode", "exit_plan_mode"),
    # These reach other sessions, or look at a file that no request names.
    *("list_agents", "send_message", "cron_list", "cron_delete", "team_delete"),
    *("task_create", "task_update", "task_list", "team_plan_approval", "request_shutdown"),
    *("artifact", "record_artifact", "record_source"),
)
# Where Qwen's own word would mislead a rule. An MCP tool's kind follows its server's claims.
KINDS = {
    **dict.fromkeys(HARMLESS, "think"),
    "web_search": "fetch",
    "read_mcp_resource": "other",
    "image_gen": "edit",
    "notebook_edit": "edit",
    "monitor": "execute",
}
