"""The limits that every face and the command line apply alike."""

SPECIFICATION_BYTES = 10 * 1024 * 1024
CASE_DATA_BYTES = 5 * 1024 * 1024
CASE_BYTES = 64 * 1024 * 1024  # as stored, over all its nets and instances
NET_DEPTH = 2000
UNATTENDED_TASKS = 100_000  # in loops, without input from outside
UNCHANGED_TASKS = 1000  # of those, in one net whose data stays the same
FAMILY_DATA_BYTES = 1024 * 1024 * 1024  # passed to the cases that one case leads to
XML_DEPTH = 200
TEXT_DEPTH = 40  # of a model in YAML, as are the next two
TEXT_VALUES = 300_000
TEXT_MAPPINGS = 50_000
QUERY_SECONDS = 2.0
FIRINGS_PER_STEP = 10_000
INSTANCES_PER_TASK = 10_000
NAME_CHARACTERS = 500  # PostgreSQL indexes no more than 2,704 bytes
MESSAGE_BYTES = 1024 * 1024
MESSAGE_NAME_CHARACTERS = 200  # also of a key, and of a business error
