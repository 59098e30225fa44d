# An account with nothing of the stack in it.
{}
