"""Reading and writing the files that people keep: text, tables and YAML."""
