"""The portal's navigation.

To give a case or a model another tab, add a line here. Its route renders with `case.case_page` or
`models.model_page`, and its template extends case_frame.html or model_frame.html.
"""

from marina.web.languages import translated
from marina.web.pages import Link
from marina_router.services.records import Person
from marina_router.services.rights import Right

# Paths are below /cases/{number} and /models/{id}.
CASE_TABS = [
    Link("Overview", ""),
    Link("Data", "/data"),
    Link("Timeline", "/timeline"),
    Link("Notes", "/notes"),
]
MODEL_TABS = [
    Link("Overview", ""),
    Link("Roles and people", "/people"),
    Link("Soundness", "/soundness"),
    Link("Offline", "/partitions"),
    Link("Plan", "/plan"),
    Link("Public form", "/public"),
]

_FOR_ADMINISTRATORS = [
    Link("Models", "/models"),
    Link("People", "/people"),
    Link("Settings", "/settings"),
]


def navigation(person: Person, rights: set[Right]) -> list[Link]:
    links = [Link("Work", "/work")]
    if person.administrator or person.launches:
        links.append(Link("Launch", "/launch"))
    links.append(Link("Offline", "/offline"))
    if Right.LOOK_UP in rights:
        links.append(Link("Cases", "/cases"))
    if Right.LEAD in rights:
        links.append(Link("Reports", "/reports"))
    return links + _FOR_ADMINISTRATORS if person.administrator else links


def below(path: str, tabs: list[Link]) -> list[Link]:
    return [Link(translated(tab.label), path + tab.path) for tab in tabs]
