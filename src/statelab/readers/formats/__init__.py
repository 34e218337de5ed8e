"""The formats of a JSON object that holds one conversation.

Each is a module with `recognises(entry)` and `read(entry, name)`. The first that recognises an entry reads it.
"""

from statelab.readers.formats import (
    agno,
    bedrock,
    chatgpt,
    claude,
    gemini,
    librechat,
    locomo,
    message_lists,
    mini_swe_agent,
    pages,
    responses,
)

FORMATS = (
    mini_swe_agent,
    locomo,
    chatgpt,
    claude,
    librechat,
    agno,
    gemini,
    bedrock,
    pages,
    message_lists,
    responses,
)
