"""Constants shared by the guest and the service. The service appends their values to this file when it sends it."""

RUN_HOME: str
HOOK_HOME: str
HOME_ARCHIVE: str
MOUNTED_INPUTS: str
PACKAGE_INDEX: str

WINDOW_BYTES: int
CHUNK_BYTES: int
MIN_COST_BYTES: int

FIRST_TUNNEL: int
TUNNEL_WINDOW_BYTES: int
MAX_TUNNELS: int

# Among the names of variables, this stands for all.
EVERY_VARIABLE: str
MAX_SKIPPED: int
MAX_DISPLAYS: int
MAX_DISPLAY_BYTES: int
