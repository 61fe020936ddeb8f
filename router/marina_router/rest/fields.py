"""What requests are made of."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from fastapi import Path
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from marina_router.routing.router import Tenant
from marina_router.services.search import CURSOR, PAGE_SIZE
from marina_router.services.versions import version_of_number

MOST_IN_BATCH = 1000
LONGEST_WAIT_SECONDS = 60
_NO_NUL = r"^[^\x00]*$"


class Body(BaseModel):
    """A misspelt member is refused, and so is a value of another JSON type."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def _time(value: Any) -> Any:
    try:
        # An unescaped plus sign in a query arrives as a space.
        head, tail = value[:11], value[11:].replace(" ", "+")
        return datetime.fromisoformat((head + tail).upper())
    except (TypeError, AttributeError, ValueError, KeyError):
        raise ValueError("Input should be a time such as 2030-01-31T09:00:00Z") from None


def _whole(value: Any) -> Any:
    """JSON Schema counts 2.0 as an integer."""
    small = isinstance(value, Decimal) and value.adjusted() < 18
    return int(value) if small and value == value.to_integral_value() else value


def _text_or_number(value: Any) -> str | Decimal:
    if isinstance(value, str):
        return value
    if type(value) in (int, Decimal):
        return Decimal(value)
    raise ValueError('Input should be a version such as "0.10"')


def version_in(tenant: Tenant, name: str, given: str | Decimal) -> str:
    """Of a `VersionMember`."""
    return given if isinstance(given, str) else version_of_number(tenant, name, str(given))


VersionMember = Annotated[
    str | Decimal, PlainValidator(_text_or_number, json_schema_input_type=str | float)
]
WHOLE = BeforeValidator(_whole)
Time = Annotated[AwareDatetime, BeforeValidator(_time)]
Text = Annotated[str, Field(pattern=_NO_NUL)]
Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=_NO_NUL)]
Label = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Data = Annotated[dict[str, Any], Field(description="A member for each variable.")]
Wait = Annotated[float, Field(ge=0, le=LONGEST_WAIT_SECONDS)]
CaseId = Annotated[str, Path(examples=["7"])]
ItemId = Annotated[str, Path(examples=["7:Check"])]


class Paging(Parameters):
    cursor: Annotated[str, Field(pattern=f"^({CURSOR})?$")] = ""
    """The `next_cursor` of the page before, which was asked with the same filters."""
    limit: Annotated[int, Field(ge=1, le=MOST_IN_BATCH)] = PAGE_SIZE
