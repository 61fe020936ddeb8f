"use strict";

const translations = JSON.parse(document.documentElement.dataset.texts ?? "{}");
const gettext = (text) => translations[text] ?? text;

// English pages show times as the reader's browser does.
const locale = document.documentElement.lang === "en" ? undefined : document.documentElement.lang;
const local = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
function localiseTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = local.format(new Date(time.dateTime));
    if ("local" in time.dataset) time.textContent = time.title;
  }
}
localiseTimes(document);

// For browsers whose buttons cannot open a dialog by themselves.
if (!("commandForElement" in HTMLButtonElement.prototype)) {
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button[commandfor]");
    const dialog = button && document.getElementById(button.getAttribute("commandfor"));
    if (dialog) dialog.open ? dialog.close() : dialog.showModal();
  });
}

// A dialog whose form has been brought back.
for (const dialog of document.querySelectorAll("dialog[open]")) {
  dialog.close();
  dialog.showModal();
}

// What was typed when a login ended waits in this tab while its user is at the provider.
{
  const site = document.querySelector("a.brand")?.pathname.slice(0, -1);
  const key = `unsent ${site}`;
  const link = document.querySelector("a[data-unsent]");
  link?.addEventListener("click", () => sessionStorage.setItem(key, link.dataset.unsent));
  const loggedIn = document.querySelector(".user form");
  const unsent = loggedIn && sessionStorage.getItem(key);
  if (unsent) {
    sessionStorage.removeItem(key);
    const form = Object.assign(loggedIn.cloneNode(true), { hidden: true });
    form.action = location.origin + site + JSON.parse(unsent).action;
    form.append(Object.assign(document.createElement("input"), { name: "_unsent", value: unsent }));
    document.body.appendChild(form).submit();
  }
}

// A double click posts once.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || event.defaultPrevented) return;
  if (form.dataset.sent) return event.preventDefault();
  form.dataset.sent = "yes";
  setTimeout(() => delete form.dataset.sent, 1500);
});
