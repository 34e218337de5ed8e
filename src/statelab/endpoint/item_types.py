"""What each type of Responses item is, as a message. A test fails when the SDK has a type that is not here."""

# A call that the client answers, and the field that holds its arguments if it has just one.
CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "mcp_approval_request": "arguments",
    "program": "code",
    **dict.fromkeys(
        ("computer_call", "local_shell_call", "shell_call", "apply_patch_call", "tool_search_call"), ""
    ),
    **dict.fromkeys(("clock_call", "video_metadata_call", "video_read_call"), ""),
}
RESULTS = {
    *(f"{call}_output" for call in CALLS.keys() - {"mcp_approval_request", "tool_search_call"}),
    "mcp_approval_response",
    "tool_search_output",
}
# What the model did by itself on the way to a reply. These go with the assistant's message.
STEPS = {
    "reasoning",
    "file_search_call",
    "web_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
}
# What the application tells the model. An item of an unknown type is also kept as one of these.
NOTES = {"additional_tools", "configuration_update", "reasoning_deadline", "current_time_reminder"}
OTHERS = {"message", "item_reference", "compaction", "compaction_trigger"}
