"""The names of the files that the package's description lists."""

RULE, HOSTS, PROXY = "network", "hosts", "proxy"
