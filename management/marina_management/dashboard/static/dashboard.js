"use strict";

const REFRESH_MS = 2000;

async function get(url) {
  const response = await fetch(url);
  if (response.redirected) location.reload(); // the session has ended
  if (!response.ok || response.redirected) throw response;
  return response.text();
}

// Trees: a branch is fetched each time that it opens, and a page at a time.
async function grow(list, url, replaced) {
  const fetched = document.createElement("template");
  fetched.innerHTML = await get(url).catch(() => '<li class="aside">This could not be loaded.</li>');
  replaced ? replaced.replaceWith(fetched.content) : list.replaceChildren(fetched.content);
}

for (const list of document.querySelectorAll("[data-branch]:not([hidden])")) grow(list, list.dataset.branch);

document.addEventListener("click", async ({ target }) => {
  if (target.matches("button.toggle")) {
    const list = target.closest("li").querySelector("[data-branch]");
    if (list.hidden) await grow(list, list.dataset.branch);
    list.hidden = !list.hidden;
    target.ariaExpanded = !list.hidden;
  } else if (target.dataset.more) {
    const list = target.closest("ul");
    const first = list.children.length - 1;
    await grow(list, target.dataset.more, target.closest("li"));
    const added = list.children[first];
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
  if (shown.matches("[data-branch], button.toggle, dialog")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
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

async function refresh() {
  if (!document.hidden) {
    try {
      const fresh = new DOMParser().parseFromString(await get(location.href), "text/html");
      for (const shown of document.querySelectorAll("[data-live]")) {
        const region = fresh.getElementById(shown.id);
        if (region) patch(shown, region);
      }
      warning.remove();
    } catch (failure) {
      warning.textContent = failure.status === 404
        ? "This has been removed."
        : "Marina is not answering, so what you see is out of date.";
      if (!warning.isConnected) document.querySelector("main").prepend(warning);
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
