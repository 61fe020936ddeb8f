"use strict";
// Keeps what stands beside the text up to date. The server renders all of it.

(() => {
  const PAUSE_MS = 350;
  const RETRY_MS = 5000;
  const { area } = source;
  const byId = (id) => document.getElementById(id);
  const tabs = [...document.querySelectorAll("[role=tab]")];
  const publishButton = document.querySelector("#publish .primary");
  const choice = { pane: "forms", net: "", task: "" };
  let trial = "";
  let spans = []; // the net, task, first and last line of each task
  let checkedText = null;
  let requests = Promise.resolve();
  let queued = false;
  let timer = null;

  const lineOf = (link) => Number(link.getAttribute("href").slice("#line-".length));
  const faultLines = () => [...byId("verdict").querySelectorAll("a[href^='#line-']")].map(lineOf);
  const answers = () => byId("pane").querySelector("form");

  function bodyFor(button) {
    const body = new FormData(answers() ?? undefined);
    for (const field of byId("pane").querySelectorAll("[type=file]")) body.delete(field.name);
    body.delete("_seen");
    for (const field of byId("pane").querySelectorAll(":scope > input")) body.set(field.name, field.value);
    for (const [name, value] of Object.entries({ ...choice, trial, text: area.value })) body.set(name, value);
    if (area.value === checkedText) body.set("checked", "yes");
    if (button) body.set(button.name, button.value);
    return body;
  }

  // Replaces an element's content, and keeps what its user has opened, scrolled, typed or focused.
  function swap(fresh, typedMeanwhile) {
    const part = byId(fresh.id);
    const focused = part.contains(document.activeElement) && document.activeElement;
    const [scrolled, zoomed] = [part.querySelector(".drawing"), part.querySelector("#zoom")?.checked];
    const [left, top] = [scrolled?.scrollLeft, scrolled?.scrollTop];
    const sameForm = part.querySelector("[name=form_key]")?.value === fresh.querySelector("[name=form_key]")?.value;
    if (typedMeanwhile && sameForm && fresh.querySelector("form")) return refresh();
    const opened = [...part.querySelectorAll("details[id][open]")].map((one) => one.id);
    part.replaceChildren(...fresh.childNodes);
    for (const id of opened) byId(id)?.setAttribute("open", "");
    if (zoomed) byId("zoom").checked = true;
    part.querySelector(".drawing")?.scrollTo(left, top);
    if (!focused) return;
    const same = byId(focused.id) ?? [...part.querySelectorAll("a")].find((one) => one.getAttribute("href") === focused.getAttribute("href"));
    const invalid = focused.name === "do" && part.querySelector("[aria-invalid]");
    const added = byId(part.querySelector("[data-focus]")?.dataset.focus);
    const next = [invalid, added?.querySelector("input:not([type=hidden]), select") ?? added, same, byId("now"), part.querySelector(".primary"), byId("panel")];
    next.find(Boolean).focus();
  }

  function show(page, text, typedMeanwhile) {
    const [verdict, publication, picture, pane] = ["verdict", "publication", "picture", "pane"].map((id) => page.getElementById(id));
    byId("editor").classList.toggle("stale", !picture);
    if (verdict) checkedText = picture ? text : null;
    if (verdict && verdict.innerHTML !== byId("verdict").innerHTML) swap(verdict);
    if (text === area.value) source.mark("fault", faultLines());
    if (publication) {
      publishButton.disabled = "barred" in publication.dataset || text !== area.value;
      swap(publication);
    }
    if (!picture) return;
    document.querySelector("h1").textContent = picture.dataset.title;
    spans = JSON.parse(picture.dataset.spans);
    trial = pane.querySelector("[name=trial]")?.value ?? trial;
    swap(picture);
    swap(pane, typedMeanwhile);
    followCaret(false);
  }

  async function request(button) {
    const [text, body] = [area.value, bodyFor(button)];
    const typed = () => String(new URLSearchParams(new FormData(answers() ?? undefined)));
    const before = typed();
    try {
      const page = await draft.parse(await draft.post("preview", body));
      show(page, text, !button && typed() !== before);
    } catch (error) {
      checkedText = null;
      const note = Object.assign(document.createElement("p"), { className: "notice warn", textContent: `Not checked. ${error.message}` });
      byId("verdict").replaceChildren(note);
      refreshIn(RETRY_MS);
    }
  }

  // Requests go one at a time, each with the state that the one before has left.
  function refresh() {
    if (queued) return;
    queued = true;
    requests = requests.then(() => {
      queued = false;
      return request();
    });
  }

  function refreshIn(milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(refresh, milliseconds);
  }

  function press(button) {
    const key = () => byId("pane").querySelector("[name=form_key]")?.value;
    const pressedOn = key();
    // The second half of a double click must not complete the next task.
    requests = requests.then(() => (button.form && key() !== pressedOn ? null : request(button)));
  }

  let caretTask = null;
  function followCaret(choose) {
    const line = source.caretLine();
    const span = spans.find(({ first, last }) => first <= line && line <= last);
    source.mark("current", span ? Array.from({ length: span.last - span.first + 1 }, (_, n) => span.first + n) : []);
    for (const shape of byId("picture").querySelectorAll("[data-task]")) shape.classList.toggle("current", shape.dataset.task === span?.task);
    if (!span || document.activeElement !== area || (!choose && span.task === caretTask)) return;
    caretTask = span.task;
    if (span.task === choice.task && span.net === choice.net) return;
    const visible = choice.pane === "forms" || span.net !== choice.net;
    Object.assign(choice, { task: span.task, net: span.net });
    if (visible) refreshIn(choose ? PAUSE_MS / 3 : 0);
  }

  function select(tab) {
    for (const one of tabs) Object.assign(one, { ariaSelected: one === tab, tabIndex: one === tab ? 0 : -1 });
    const isHelp = tab.dataset.pane === "help";
    [byId("help").hidden, byId("pane").hidden] = [!isHelp, isHelp];
    byId("panel").setAttribute("aria-labelledby", tab.id);
    tab.focus();
    if (isHelp || choice.pane === tab.dataset.pane) return;
    choice.pane = tab.dataset.pane;
    byId("pane").replaceChildren();
    refresh();
  }

  function goTo(line) {
    source.goTo(line);
    followCaret(true);
  }

  area.addEventListener("input", () => {
    publishButton.disabled = true;
    checkedText = null;
    refreshIn(PAUSE_MS);
  });
  for (const moved of ["keyup", "click"]) area.addEventListener(moved, () => checkedText !== null && followCaret(true));

  document.addEventListener("click", (event) => {
    const { target } = event;
    const link = target.closest("a[href^='#line-']");
    const button = target.closest("button");
    if (link) {
      event.preventDefault();
      goTo(lineOf(link));
    } else if (button?.role === "tab") select(button);
    else if (button?.matches("#pane [type=button]")) press(button);
    else if (button?.matches("[commandfor=publish][command=show-modal]")) {
      // Somebody may have published since the last check.
      [checkedText, publishButton.disabled] = [null, true];
      refresh();
    }
  });
  document.addEventListener("change", ({ target }) => {
    if (!["net", "task"].includes(target.id)) return;
    choice[target.id] = target.value;
    refresh();
  });
  byId("pane").addEventListener("submit", (event) => {
    event.preventDefault();
    press(event.submitter);
  });
  document.addEventListener("keydown", (event) => {
    const sideways = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (sideways && event.target.role === "tab") select(tabs.at((tabs.indexOf(event.target) + sideways) % tabs.length));
    const lines = event.key === "F8" ? faultLines() : [];
    if (lines.length) goTo(lines.find((line) => line > source.caretLine()) ?? lines[0]);
  });

  publishButton.disabled = true;
  refresh();
})();
