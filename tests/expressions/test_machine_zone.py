import os
import subprocess
import sys

PROGRAM = """
import os
from marina.core.expressions import saxon
print(saxon.run("xs:date('1970-01-01') = current-date()", "text", "<a/>", 0), os.environ["TZ"])
"""


def test_a_query_gives_what_it_does_on_a_server_whatever_the_machines_zone():
    environment = os.environ | {"TZ": "Asia/Tokyo"}
    said = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert said.split() == ["true", "Asia/Tokyo"]
