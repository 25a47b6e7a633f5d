"""The headers of every answer that is meant for a browser."""

import base64
import hashlib
import re
from pathlib import Path

STATIC = Path(__file__).with_name("static")


def _inline_script_source() -> str:
    """Allows the one script that index.html must carry itself, and no other inline one."""
    (script,) = re.findall(rb"(?s)<script>(.*?)</script>", (STATIC / "index.html").read_bytes())
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


PAGE_HEADERS = {
    # Any local user can name a stage, so no script but ours may run, whatever gets into the page.
    "Content-Security-Policy": f"default-src 'self'; script-src 'self' {_inline_script_source()}; "
    "base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
