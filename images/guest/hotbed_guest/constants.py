"""Constants shared by the guest and the service. The service appends their values to this file when it sends it."""

# Only a sandbox for live sessions is sent the `live` package.
IS_LIVE: bool

RUN_HOME: str
HOOK_HOME: str
TOOLS: str
HOME_ARCHIVE: str
MOUNTED_INPUTS: str
PACKAGE_INDEX: str

WINDOW_BYTES: int
CHUNK_BYTES: int
MIN_COST_BYTES: int

FIRST_TUNNEL: int
# The channels from this one on are for the tunnels that the service opens.
FIRST_DIALLED_TUNNEL: int
TUNNEL_WINDOW_BYTES: int
MAX_TUNNELS: int

# Among the names of variables, this stands for all.
EVERY_VARIABLE: str
MAX_SKIPPED: int
MAX_DISPLAYS: int
MAX_DISPLAY_BYTES: int
