"""References to a tenant's secrets, such as `${secret:register}`, in text that a model gives."""

import re

MARK = "${secret:"
REFERENCE = re.compile(r"\$\{secret:([^{}]*)\}")
