"""The limits that every face and the command line apply alike."""

SPECIFICATION_BYTES = 10 * 1024 * 1024
CASE_DATA_BYTES = 5 * 1024 * 1024
XML_DEPTH = 200
QUERY_SECONDS = 2.0
FIRINGS_PER_STEP = 10_000
INSTANCES_PER_TASK = 10_000
NAME_CHARACTERS = 500  # PostgreSQL indexes no more than 2,704 bytes
