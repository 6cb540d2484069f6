"""What a guest may reach: the internet, a list of hosts, or nothing."""

from typing import Literal

# A list holds names such as "example.org" and "*.example.net".
NetworkRule = Literal["internet", "none"] | list[str]
