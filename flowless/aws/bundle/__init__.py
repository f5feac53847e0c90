"""A function's zip: its generated module, and only the code and libraries that it reaches."""
