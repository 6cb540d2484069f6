"""The variables that lead a guest's programs to its proxy, and let them install packages."""

PORT = 3128
# Where a guest finds its proxy. No packet ever leaves for these: each ends in the guest or in its QEMU.
SANDBOX_HOST, VM_HOST = "127.0.0.1", "10.0.2.100"

_ITSELF = "localhost,.localhost,guest,127.0.0.1,127.0.0.0/8,0.0.0.0,::1"


def proxy_variables(host: str) -> dict[str, str]:
    url = f"http://{host}:{PORT}"
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": _ITSELF}
    return {
        **lower,
        **{name.upper(): value for name, value in lower.items()},
        "NODE_USE_ENV_PROXY": "1",
        # Debian protects its Python from pip, and a guest is there to be changed.
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "UV_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
    }


def certificate_variables(bundle: str) -> dict[str, str]:
    """For programs that would trust only the authorities that they came with."""
    return dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"), bundle)
