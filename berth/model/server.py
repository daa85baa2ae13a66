"""The API server's version, which decides where kube-scheduler's answers differ between releases."""

import re
from typing import Self

from berth.model.base import Raw, SlimModel

KEY = "version"
NEWEST_KNOWN = 37
"""The last minor version whose fields and defaults Berth follows."""


class ServerVersion(SlimModel):
    minor: int

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        """From `/version`. A server may emulate an older release, and a vendor's says `36+`."""
        digits = re.match(r"[0-9]+", raw.get("emulationMinor") or raw["minor"])
        if not digits:
            raise ValueError("the minor version is not a number")
        return cls(minor=int(digits[0]))
