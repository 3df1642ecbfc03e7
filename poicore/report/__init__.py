"""What a paper needs from comparisons: tables, the data of charts, the methods text and commands."""
