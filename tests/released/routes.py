"""The HTTP routes, each with its method."""

import re
from unittest.mock import MagicMock

from unlearnd.workers.http import web_app


def survey():
    routes = web_app(MagicMock(), None).router.routes()  # no request is made, so any service does
    # A placeholder's name is not part of the URL.
    return {f"{r.method} {re.sub(r'{.*?}', '*', r.resource.canonical)}": {} for r in routes}
