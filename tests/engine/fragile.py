"""An engine in a process of its own, which is killed by certain cases, as by a lack of memory.

While the file `fatal` is in its folder, it dies on any step that changes a case whose reference is
"step", and on loading one whose reference is "load".
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

from marina_engine import cases, loading
from marina_engine.engine import Engine, EngineSettings
from testbed.fleet import KEY


def main(url, engine_id, folder):
    apply, load_case = cases.apply, loading.load_case

    def die_if(condition):
        if condition and (folder / "fatal").exists():
            with (folder / "deaths").open("a") as deaths:
                deaths.write("x")
            os.kill(os.getpid(), signal.SIGKILL)

    def fragile_apply(specification, case, *rest):
        outcome = apply(specification, case, *rest)
        die_if(case.reference == "step" and outcome.changed)
        return outcome

    def fragile_load(parts):
        case = load_case(parts)
        die_if(case.reference == "load" and not case.ended_at)
        return case

    cases.apply, loading.load_case = fragile_apply, fragile_load
    settings = EngineSettings(engine_id=engine_id, database_url=url, key=KEY, folder=folder)
    asyncio.run(Engine(settings).run())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
