"""Reading files, checkpointers and the database as conversations and runs."""
