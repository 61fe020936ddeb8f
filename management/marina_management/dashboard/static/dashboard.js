"use strict";

const REFRESH_MS = 2000;
const SLOWEST_MS = 20_000;

async function get(url) {
  const response = await fetch(url, { headers: { "x-refresh": "yes" } });
  if (response.redirected) location.reload(); // the session has ended
  if (!response.ok || response.redirected) throw response;
  const fetched = document.createElement("template");
  fetched.innerHTML = await response.text();
  localiseTimes(fetched.content);
  return fetched.content;
}

// Trees: an open branch is fetched at each refresh, with as many pages as were asked for.
async function load(list) {
  const pages = list.pages ?? 1;
  const fresh = list.cloneNode();
  fresh.append(await get(list.dataset.branch));
  for (let page = 1; page < pages; page++) {
    const more = fresh.querySelector("[data-more]");
    more?.closest("li").replaceWith(await get(more.dataset.more));
  }
  if (pages === (list.pages ?? 1)) patchChildren(list, fresh);
}

function show(list) {
  return load(list).catch(() => (list.innerHTML = '<li class="aside">This could not be loaded.</li>'));
}

const openBranches = () => [...document.querySelectorAll("[data-branch]")].filter((list) => !list.closest("[hidden]"));

openBranches().forEach(show);

document.addEventListener("click", async ({ target }) => {
  if (target.matches("button.toggle")) {
    const list = target.closest("li").querySelector("[data-branch]");
    if (list.hidden) await show(list);
    else list.replaceChildren();
    list.hidden = !list.hidden;
    target.ariaExpanded = !list.hidden;
  } else if (target.dataset.more) {
    const list = target.closest("ul");
    const first = list.children.length - 1;
    list.pages = (list.pages ?? 1) + 1;
    await show(list);
    const added = list.children[first] ?? list.lastElementChild;
    added.tabIndex = -1;
    added.focus();
  } else if (target.dataset.copy) {
    const field = document.getElementById(target.dataset.copy);
    field.select();
    await navigator.clipboard?.writeText(field.value).then(() => (target.textContent = "Copied"), () => {});
  }
});

// Live regions are patched, not replaced, so that focus, open branches and dialogs stay.
function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName || shown.id !== fresh.id) return shown.replaceWith(fresh);
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches("[data-branch], button.toggle, dialog[open]")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "tabindex") continue;
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

function patchChildren(shown, fresh) {
  const children = [...fresh.childNodes];
  children.forEach((child, place) => {
    const kept = child.id && [...shown.children].find(({ id }) => id === child.id);
    const present = shown.childNodes[place];
    if (!present) return shown.append(child);
    if (!kept && present.id) return present.before(child);
    while (kept && shown.childNodes[place] !== kept) shown.childNodes[place].remove();
    patch(shown.childNodes[place], child);
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

const warning = Object.assign(document.createElement("div"), { className: "notice bad", role: "alert" });

const main = document.querySelector("main");

async function update() {
  const fresh = await get(location.href);
  patch(main.querySelector(".heading"), fresh.querySelector("main .heading"));
  for (const shown of document.querySelectorAll("[data-live]")) {
    const region = fresh.getElementById(shown.id);
    if (region) patch(shown, region);
  }
  // A branch whose parent has just been removed goes with it at the next refresh.
  for (const list of openBranches()) await load(list).catch((failure) => failure.status === 404 || Promise.reject(failure));
}

function showRemoved() {
  const heading = main.querySelector(".heading");
  heading.querySelector(".actions").remove();
  heading.querySelectorAll("h1 .badge").forEach((badge) => Object.assign(badge, { className: "badge", textContent: "removed" }));
  warning.textContent = "This has been removed.";
  main.replaceChildren(warning, heading);
}

async function refresh() {
  const started = performance.now();
  if (!document.hidden) {
    try {
      await update();
      warning.remove();
    } catch (failure) {
      if (failure.status === 404) return showRemoved();
      warning.textContent = "Marina is not answering, so what you see is out of date.";
      if (!warning.isConnected) main.prepend(warning);
    }
  }
  // Many open branches must not keep the database busy.
  setTimeout(refresh, Math.min(SLOWEST_MS, Math.max(REFRESH_MS, 2 * (performance.now() - started))));
}

if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
