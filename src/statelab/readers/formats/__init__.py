"""The formats of a JSON object that holds one conversation.

Each is a module with `recognises(entry)` and `read(entry, name)`. The first that recognises an entry reads it.
"""

from statelab.readers.formats import agno, chatgpt, locomo, message_lists, mini_swe_agent, responses

FORMATS = (mini_swe_agent, locomo, chatgpt, agno, message_lists, responses)
