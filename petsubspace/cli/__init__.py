"""The command line: arguments in, one frozen settings object out."""
