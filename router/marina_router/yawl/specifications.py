"""Actions that load, unload and describe specifications."""

import re

from marina.core.documents import parse, serialize
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Query, Specification, Task, Variable
from marina.core.reader.elements import YAWL_NAMESPACE
from marina.core.refusals import Cause, Refusal
from marina_router.routing.router import Tenant
from marina_router.services import specifications
from marina_router.services.records import SpecificationRecord
from marina_router.services.yawl_xml.markup import (
    SUCCESS,
    attributes,
    element,
    elements,
    given,
    log_predicate,
    specification_id,
)
from marina_router.yawl.calls import A, B, Call, action

_PARSE_SECONDS = 30.0
_DECLARATION = re.compile(r"\A<\?xml\s[^>]*>\s*")
_SPECIFICATION = re.compile(r"[<:]specification\s")
_EMPTY_SCHEMA = '<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"/>'


@action(A, "upload")
async def upload(call: Call) -> str:
    try:
        added = await specifications.upload(call.tenant, call.form["specXML"])
    except Refusal as refusal:
        if refusal.cause is not Cause.CONFLICT:
            raise
        return f"<failure><reason>{_messages('error', [refusal.message])}</reason></failure>"
    ids = "".join(specification_id(record) for record, _ in added)
    said = [await specifications.yawl_warnings(call.tenant, model) for _, model in added]
    warnings = _messages("warning", [text for texts in said for text in texts])
    return f"<upload><specifications>{ids}</specifications>{warnings}</upload>"


def _messages(kind: str, texts: list[str]) -> str:
    each = "".join(f"<{kind}>{elements(source='Marina', message=text)}</{kind}>" for text in texts)
    return (
        f"<verificationMessages>{each}</verificationMessages>"
        if each
        else "<verificationMessages/>"
    )


@action(A, "unload")
async def unload(call: Call) -> str:
    await specifications.unload(call.tenant, call.specification())
    return SUCCESS


@action(A, "getList")
@action(B, "getSpecificationPrototypesList")
async def list_all(call: Call) -> str:
    return "".join([_summary(await call.model(one)) for one in call.tenant.specifications])


async def _model(call: Call) -> Specification:
    return await call.model(call.specification().id)


@action(B, "getSpecificationData")
async def summarise(call: Call) -> str:
    return _summary(await _model(call))


def _summary(model: Specification) -> str:
    parameters = _parameters("inputParam", model.root.inputs)
    return (
        f"<specificationData>{element('uri', model.uri)}"
        + given(
            id=model.identifier or model.uri, name=model.name, documentation=model.documentation
        )
        + (f"<params>{parameters}</params>" if parameters else "")
        + elements(
            rootNetID=model.root.id,
            version=model.schema_version,
            specversion=model.version,
            status="loaded",
            metaTitle=model.title,
        )
        + f"<authors>{''.join(element('author', name) for name in model.authors)}</authors>"
        + f"{given(externalDataGateway=model.root.data_gateway)}</specificationData>"
    )


def _parameters(tag: str, variables: dict[str, Variable]) -> str:
    return "".join(
        f"<{tag}{attributes(variable.attributes)}>{_declaration(variable)}</{tag}>"
        for variable in variables.values()
    )


def _declaration(variable: Variable) -> str:
    if variable.element:
        typed = element("element", variable.name)
    else:
        kind = given(type=variable.type, namespace=variable.namespace) or "<isUntyped/>"
        typed = element("name", variable.name) + kind
    return (
        elements(index=variable.index, ordering=variable.index)
        + given(documentation=variable.documentation)
        + typed
        + given(defaultValue=variable.default_value)
        + log_predicate(variable.log_start, variable.log_completion)
        + ("<mandatory/>" if variable.mandatory else "")
    )


@action(B, "getSpecification")
async def describe(call: Call) -> str:
    return await definition(call.tenant, call.specification())


async def definition(tenant: Tenant, record: SpecificationRecord) -> str:
    """The file as uploaded, without its declaration and the other specifications in it."""
    document = await specifications.document_of(tenant, record)
    if len(_SPECIFICATION.findall(document)) == 1:
        return _DECLARATION.sub("", document)
    return await tenant.router.sandbox.run(
        _only, document, record.position, tenant=tenant.id, seconds=_PARSE_SECONDS
    )


def _only(document: str, position: int) -> str:
    root = parse(document, 3 * SPECIFICATION_BYTES)
    for index, specification in enumerate(root.findall("{*}specification")):
        if index != position:
            root.remove(specification)
    return serialize(root)


@action(B, "getSpecificationDataSchema")
async def data_schema(call: Call) -> str:
    return (await _model(call)).schema or _EMPTY_SCHEMA


async def _task(call: Call) -> tuple[Specification, Task]:
    model = await _model(call)
    if (task := model.find_task(name := call.form["taskID"])) is None:
        raise Refusal(Cause.NOT_FOUND, f"{model.uri} has no task {name}.")
    return model, task


@action(B, "taskInformation")
async def task_information(call: Call) -> str:
    model, task = await _task(call)
    named = elements(id=model.identifier or model.uri, version=model.version, uri=model.uri)
    parts = [
        f"<taskInfo><specification>{named}</specification>",
        elements(taskID=task.id, taskName=task.name or task.decomposition or task.id),
        given(taskDocumentation=task.documentation),
    ]
    parameters = given(formalInputParam=task.instances and task.instances.parameter)
    if decomposition := model.decomposition(task.decomposition):
        parts.append(element("decompositionID", decomposition.id))
        parts.append(f"<attributes>{elements(**decomposition.attributes)}</attributes>")
        if (gateway := model.gateways.get(decomposition.id)) and gateway.service:
            parts.append(f"<yawlService>{element('id', gateway.service)}</yawlService>")
        parameters += _parameters("inputParam", decomposition.inputs)
        parameters += _parameters("outputParam", decomposition.outputs)
    parts.append(f"<params>{parameters}</params>{element('customform', task.custom_form)}")
    return "".join(parts) + "</taskInfo>"


@action(B, "getResourcingSpecs")
async def resourcing(call: Call) -> str:
    _, task = await _task(call)
    plain = task.resourcing.xml if task.resourcing else "null"  # then it is offered to everyone
    return plain.replace("<resourcing", f'<resourcing xmlns="{YAWL_NAMESPACE}"', 1)


def _query(tag: str, query: Query | None) -> str:
    return f"<{tag}{attributes({'query': query.text})}/>" if query else ""


@action(B, "getMITaskAttributes")
async def instance_attributes(call: Call) -> str:
    _, task = await _task(call)
    if (instances := task.instances) is None:
        raise Refusal(Cause.CONFLICT, f"{task.id} is not a multiple-instance task.")
    output = (
        _query("formalOutputExpression", instances.output)
        + _query("outputJoiningExpression", instances.joiner)
        + given(resultAppliedToLocalVariable=instances.result_variable)
    )
    return (
        elements(
            minimum=instances.minimum.text,
            maximum=instances.maximum.text,
            threshold=instances.threshold.text,
        )
        + f'<creationMode code="{"dynamic" if instances.dynamic else "static"}"/><miDataInput>'
        + _query("expression", instances.source)
        + _query("splittingExpression", instances.splitter)
        + f"{element('formalInputParam', instances.parameter)}</miDataInput>"
        + (f"<miDataOutput>{output}</miDataOutput>" if output else "")
    )
