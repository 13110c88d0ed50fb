# Where hooks and actions run unless they name an environment. The service gives it a name that no user's can have.
name: hooks
system_packages: [curl, jq, nodejs]
preload: [asyncio, runpy, urllib.request]
limits: {memory: 512MB, storage: 256MB, cpus: 2, processes: 128}
