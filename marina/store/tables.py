"""The tables of tenants, the fleet and cases.

Those that engines write have no foreign keys, which would cost a look-up for every row. Every
table that holds a tenant's data has a `tenant_id`, which is how export and removal find it.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    CheckConstraint,
    Column,
    Index,
    LargeBinary,
    UniqueConstraint,
)

from marina.store.schema import (
    blob,
    define_table,
    flag,
    identity,
    json_value,
    key,
    number,
    partial_index,
    string,
    tenant_table,
    text_key,
)

deployment = define_table(
    "deployment",
    key("id"),
    number("revision"),  # rises with every change that routers and engines may have cached
    number("placement"),  # rises whenever cases move
    Column("sso", JSON),  # the dashboard's single sign-on
)

tenants = define_table(
    "tenants",
    identity(),
    string("name"),
    string("state"),
    number("revision"),
    number("created_at"),
    number("last_case"),
    number("timed_ids_since"),
    json_value("settings"),
    partial_index("tenants_by_name", "name", where="state <> 'removed'", unique=True),
    Index("tenants_by_revision", "revision"),
)

accounts = tenant_table(
    "accounts",
    text_key("name"),
    string("secret"),
    string("documentation"),
)

handles = tenant_table(
    "handles",
    text_key("digest"),
    string("name"),
    number("expires_at"),
)

api_keys = define_table(
    "api_keys",
    identity(),
    number("tenant_id"),
    string("name"),
    string("digest"),
    string("hint"),
    flag("read_only", default=False),
    number("created_at"),
    number("expires_at"),
    string("scopes"),  # a JSON array. If empty, as in what 0.1.0 stored, `read_only` decides
    string("models"),  # a JSON array of specifications' keys, or empty for all
    number("chosen_expiry"),  # `expires_at` before any rotation has brought it forward
    UniqueConstraint("digest"),
    Index("api_keys_by_tenant", "tenant_id"),
)

destinations = define_table(
    "destinations",
    identity(),
    number("tenant_id"),
    string("kind"),
    string("name"),
    string("url"),
    string("secret"),
    string("documentation"),
    flag("assignable", default=True),
    json_value("events"),
    number("created_at"),
    string("added_from"),
    number("disabled_at"),
    number("dropped_cases"),
    json_value("headers", default="{}"),
    UniqueConstraint("tenant_id", "kind", "name"),
)

specifications = define_table(
    "specifications",
    identity(),
    number("tenant_id"),
    string("key"),  # the identifier, or the URI of a file that has none
    string("identifier"),
    string("uri"),
    string("version"),
    string("name"),
    string("documentation"),
    string("digest"),
    number("position"),  # among the specifications of its file
    number("uploaded_at"),
    number("unloaded_at"),
    Column("verdict", JSON),
    string("document"),
    # Only of a model that was uploaded in another notation than YAWL.
    string("notation"),
    string("source"),
    Column("warnings", JSON),  # they name the source's lines
    partial_index(
        "specifications_loaded", "tenant_id", "key", "version", where="unloaded_at = 0", unique=True
    ),
    Index("specifications_by_tenant", "tenant_id"),
)

# One row per version of a specification, one for all its versions together (`all_versions`), and
# one with specification 0 for the tenant as a whole. A commit that would launch past a ceiling sets
# `admitted` to false, which the database refuses.
admissions = tenant_table(
    "admissions",
    key("specification_id"),
    number("open_cases"),
    number("launched"),
    number("ceiling"),
    flag("admitted", default=True),
    CheckConstraint("admitted", name="admissions_within_ceiling"),
)

engines = define_table(
    "engines",
    identity(),
    string("state"),
    string("node"),
    string("address"),
    number("pid"),
    number("epoch"),
    string("holder"),
    number("heartbeat_at"),
    number("last_local"),
    number("arrivals"),  # rises whenever cases are moved here
    number("requests"),
    number("open_cases"),
    Column("figures", JSON),
    flag("disk_full", default=False),  # its commits fail
)

routers = define_table(
    "routers",
    identity(),
    string("state"),
    string("node"),
    string("address"),
    number("pid"),
    number("heartbeat_at"),
    number("seen_revision"),
    number("requests"),
    Column("figures", JSON),
)

_OF_STATE = ("tenant_id", "state")
_OF_SPECIFICATION = ("tenant_id", "specification_id", "state")

# The map from a global id (tenant, number) to a local one (engine, local id), and the case itself.
cases = tenant_table(
    "cases",
    key("number"),
    number("engine_id"),
    number("local_id"),
    number("specification_id"),
    string("state"),
    string("reference"),
    number("started_at"),
    number("ended_at"),
    number("due"),
    number("sequence"),
    blob("head"),
    number("due_at"),  # its deadline, whereas `due` is its next alarm
    # A search has three orders, and for each an index with the specification and one without.
    Index("cases_by_state", *_OF_STATE, "number"),
    Index("cases_by_specification", *_OF_SPECIFICATION, "number"),
    Index("cases_by_start", *_OF_STATE, "started_at", "number"),
    Index("cases_by_specification_start", *_OF_SPECIFICATION, "started_at", "number"),
    partial_index("cases_by_end", *_OF_STATE, "ended_at", "number", where="ended_at > 0"),
    partial_index(
        "cases_by_specification_end", *_OF_SPECIFICATION, "ended_at", "number", where="ended_at > 0"
    ),
    partial_index("cases_by_reference", "tenant_id", "reference", where="reference <> ''"),
    partial_index(
        "cases_open", "engine_id", "tenant_id", "number", "specification_id", where="ended_at = 0"
    ),
    partial_index(
        "cases_by_due_at", "tenant_id", "due_at", "number", where="due_at > 0 AND ended_at = 0"
    ),
    partial_index("cases_due", "engine_id", "due", where="due > 0"),
)

case_parts = tenant_table(
    "case_parts",
    key("number"),
    key("part"),
    blob("body"),
)

# An index of the items that someone can still act on. The items themselves are in the snapshot.
items = tenant_table(
    "items",
    key("number"),
    key("serial"),
    number("specification_id"),
    string("path"),
    string("net"),
    string("task"),
    string("status"),
    string("holder"),
    flag("free"),  # nobody holds it, and it can be checked out now
    flag("offered"),
    number("enabled_at"),
    number("due_at"),
    partial_index("items_by_due_at", "tenant_id", "due_at", "number", "serial", where="due_at > 0"),
    partial_index("items_free", "tenant_id", "task", "number", "serial", where="free"),
    partial_index("items_taken", "tenant_id", "holder", "number", "serial", where="NOT free"),
    partial_index("items_fired", "tenant_id", "number", "serial", where="status = 'Fired'"),
)

offers = tenant_table(
    "offers",
    text_key("party"),
    key("number"),
    key("serial"),
)

# An index of the items that wait for a message.
waits = tenant_table(
    "waits",
    key("number"),
    key("serial"),
    string("name"),
    string("key"),
    number("since"),
    Index("waits_by_key", "tenant_id", "name", "key", "number", "serial"),
)

# The keys for which each case waits or has waited, to tell a late message from an early one.
awaited_keys = tenant_table(
    "awaited_keys",
    key("number"),
    key("serial"),
    string("name"),
    string("key"),
    Index("awaited_keys_by_key", "tenant_id", "name", "key", "number"),
)

# The open cases of models that demand unique references. The index refuses a second launch.
open_references = tenant_table(
    "open_references",
    key("number"),
    string("model"),  # the key that all versions of a specification share
    string("reference"),
    Index("open_references_once", "tenant_id", "model", "reference", unique=True),
)

incidents = tenant_table(
    "incidents",
    key("number"),
    key("serial"),
    number("at"),
    string("message"),
    string("task"),
    string("item"),
)

# One row per command that changed a case: its history, its announcements and its first reply.
steps = tenant_table(
    "steps",
    key("number"),
    key("sequence"),  # of the step's last event
    number("at"),
    string("actor"),
    string("request_id"),
    blob("events"),
    blob("reply"),
    string("person"),  # the actor's id, if it is one of the tenant's people
    number("text_size"),  # what its events gain when their large texts are put back
)

# One row per move of a case to another version. See `marina.store.case_versions`.
case_versions = tenant_table(
    "case_versions",
    key("number"),
    key("sequence"),  # of the first event on the new version
    Column("previous_id", BigInteger, nullable=False, info={"refers": "specifications"}),
    number("specification_id"),
)

# The large texts in a case's steps, in chunks. See `marina.store.texts`.
texts = tenant_table(
    "texts",
    key("number"),
    Column("digest", LargeBinary, primary_key=True),
    blob("body"),
)

# The files that case data refers to. See `marina.store.attachments`.
attachments = tenant_table(
    "attachments",
    key("id"),  # random, and within what JSON numbers can hold
    number("number"),  # 0 while the case is not yet launched
    string("person"),
    string("name"),
    number("size"),
    number("added_at"),
    blob("content"),
    Index("attachments_by_case", "tenant_id", "number"),
)

# The bytes that each tenant stores. See `marina.store.storage`.
storage = tenant_table("storage", number("bytes"))

# Where in a case's steps a destination has to go on. No row means that nothing is owed.
outbox = tenant_table(
    "outbox",
    key("number"),
    key("destination_id"),
    number("sequence"),
)
