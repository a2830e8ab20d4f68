"""The recorder, sessions and their file format. Nothing here imports the compiler."""
