"use strict";
// Keeps the parts marked data-live up to date, but never moves what somebody is about to press.

const STILL_MS = 1000; // after which a pointer counts as resting
const IN_USE = ":is(tr[data-key], a, button):hover, tr[data-key]:focus-within, :is(a, button):focus";
const rowsIn = (part) => [...(part?.querySelectorAll("tr[data-key]") ?? [])];
const follows = (one, other) => one.compareDocumentPosition(other) === Node.DOCUMENT_POSITION_PRECEDING;

let movedAt = 0;
document.addEventListener("pointermove", () => (movedAt = Date.now()));

async function refresh() {
  if (!document.querySelector("[data-live]") || document.hidden) return;
  const response = await fetch(location.href, { headers: { "X-Refresh": "yes" } }).catch(() => null);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  while (Date.now() - movedAt < STILL_MS) await new Promise((wake) => setTimeout(wake, 200));
  const selected = new Set([...document.querySelectorAll("[data-live] :checked")].map((box) => box.value));
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) update(part, fresh);
    else if (!response.redirected) location.reload();
  }
  for (const box of document.querySelectorAll("[data-live] [name=item]:enabled")) box.checked = selected.has(box.value);
  document.dispatchEvent(new Event("refreshed"));
}

// All that lies above the pointer or the focus keeps its place. What lies below is renewed freely.
function update(part, fresh) {
  const anchor = [...part.querySelectorAll(IN_USE)].at(-1);
  if (!anchor) return part.contains(document.activeElement) || part.replaceChildren(...fresh.childNodes);
  for (const section of part.querySelectorAll("[data-section]")) {
    const renewed = fresh.querySelector(`#${section.id}`);
    if (!renewed) continue;
    if (follows(section, anchor)) section.replaceWith(renewed);
    else updateInPlace(section, renewed, anchor);
  }
}

function updateInPlace(section, renewed, anchor) {
  section.querySelector("[data-count]").textContent = renewed.querySelector("[data-count]").textContent;
  const waiting = new Map(rowsIn(renewed).map((row) => [row.dataset.key, row]));
  for (const row of rowsIn(section)) {
    if (follows(row, anchor)) row.remove();
    else markGone(row, !waiting.delete(row.dataset.key));
  }
  const body = section.querySelector("tbody");
  if (body?.contains(anchor)) body.append(...waiting.values());
}

function markGone(row, gone) {
  row.classList.toggle("gone", gone);
  for (const control of row.querySelectorAll("button, [type=checkbox]")) control.disabled = gone;
  if (gone) row.querySelector("[type=checkbox]").checked = false;
}

setInterval(refresh, 10_000);
document.addEventListener("visibilitychange", refresh);

function refuse(submit, control, message) {
  submit.preventDefault();
  submit.stopPropagation();
  control.setCustomValidity(message);
  control.reportValidity();
  control.setCustomValidity("");
}

// A note that is typed but not added is not left behind by accident.
let sent = null;
document.addEventListener("submit", (event) => event.defaultPrevented || (sent = event.target));
addEventListener("submit", (event) => {
  const note = document.querySelector("form.note textarea");
  if (note?.value.trim() && note.form !== event.target) refuse(event, note, gettext("Add this note first, or empty it."));
}, true);
addEventListener("beforeunload", (event) => {
  const note = document.querySelector("form.note textarea");
  if (note?.value.trim() && note.form !== sent) event.preventDefault();
});

// A move or a repair does what was previewed, so a choice that is made later must be previewed too.
const isChanged = (control) =>
  control.options
    ? control.selectedIndex !== Math.max(0, [...control.options].findLastIndex((one) => one.defaultSelected))
    : control.checked !== control.defaultChecked;
addEventListener("submit", (event) => {
  const choices = event.target.closest(".columns")?.querySelector("form[data-choices]");
  const changed = choices && choices !== event.target && [...choices.elements].find(isChanged);
  if (changed) refuse(event, changed, gettext("Press Preview first, so that this choice is used."));
}, true);

// The reason is in the other form, and outlasts a new preview.
const previewChoices = document.querySelector("form[data-choices]");
const previewReason = document.querySelector("textarea[name=reason]");
if (previewChoices && previewReason) {
  const key = `reason ${location.pathname}`;
  previewReason.value ||= sessionStorage.getItem(key) ?? "";
  sessionStorage.removeItem(key);
  previewChoices.addEventListener("submit", () => sessionStorage.setItem(key, previewReason.value));
}
