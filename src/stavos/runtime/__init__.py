"""The process that we run in: its cores, its optional packages and its crashes."""
