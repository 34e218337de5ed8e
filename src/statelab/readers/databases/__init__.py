"""Reading the databases that agents keep: LangGraph's checkpoints, Agno's sessions and the OpenAI Agents SDK's.

Nothing here writes to a database, and nothing that a database holds can make Python import a class.
"""
