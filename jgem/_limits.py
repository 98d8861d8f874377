"""Sizes past which jgem refuses before it allocates. docs/data.md lists them."""

MAX_LABELS = 2_000
MAX_EVENTS = 200_000_000
MAX_STATES = 2**16  # in one label's rate table
MAX_CELLS = 2_000_000_000  # bins x nodes in a count matrix

# A compressed file or an archive may unpack to this many times its size, or to the floor if more.
MAX_EXPANSION = 200
EXPANSION_FLOOR = 200_000_000  # bytes
MAX_FILES = 10_000  # in one archive
MAX_JSON_BYTES = 500_000_000
MAX_XML_BYTES = 1_000_000_000  # of an XES log, or of a workbook once it is unpacked
MAX_CONVERSION_MEMORY = 4_000_000_000  # bytes for the process that reads either

MAX_HEARD = 50_000_000  # copies of events on their neighbours' timelines
MAX_COVARIATES = 24
MAX_CATEGORIES = 255  # of one covariate
