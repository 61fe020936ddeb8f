from fastapi import FastAPI

from router.router import Courier

COURIERS: dict[object, Courier] = {}


def install(app: FastAPI) -> None:
    pass
