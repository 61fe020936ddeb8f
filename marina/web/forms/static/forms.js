"use strict";
// Forms work without this. With it, drafts are saved and numbers read back while people type,
// adding or removing a part does not reload the page, and nobody leaves unsaved answers by accident.

const MOST_BYTES = 26 * 1024 * 1024;
const PAUSE_MS = 800; // in typing, after which the form is sent
const LEAST_GAP_MS = 3000; // between two of those, because each draft is a step of its case
const LONGEST_WAIT_MS = 10_000; // for somebody who never pauses, and after a failure
const generated = () => document.querySelector("form[data-generated]");
const inForm = (event) => event.target.closest("form[data-generated]");
const hasFiles = (form) => [...form.elements].some((one) => one.files?.length);

let timer = null; // set while there is typing that the server has not seen
let typingSince = 0;
let sentAt = 0;
let sending = null;

function schedule(wait) {
  clearTimeout(timer);
  timer = setTimeout(sendTyping, wait);
}

function forgetTyping() {
  clearTimeout(timer);
  timer = null;
}

document.addEventListener("input", (event) => {
  const form = inForm(event);
  if (!form) return;
  form.setAttribute("data-unsaved", "");
  if (!form.hasAttribute("data-drafts") && !event.target.matches("[data-number]")) return;
  const now = Date.now();
  if (!timer) typingSince = now;
  schedule(Math.min(Math.max(PAUSE_MS, sentAt + LEAST_GAP_MS - now), typingSince + LONGEST_WAIT_MS - now));
});

// Gives the form as the server renders it now. Any other page says why there is none.
async function send(form, body) {
  const response = await fetch(form.action, { method: "POST", body }).catch(() => {
    throw Object.assign(new Error(gettext("Marina is not answering.")), { passing: true });
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("form[data-generated]");
  if (fresh) return fresh;
  const cause = response.status === 401 ? gettext("Your login has ended.") : page.querySelector("[data-cause]")?.textContent;
  throw Object.assign(new Error(cause ?? gettext("Marina is not answering.")), { passing: response.status >= 429 });
}

function tell(form, text, failed) {
  const status = form.querySelector("[data-saved]");
  status.textContent = text;
  status.className = failed ? "error" : "hint";
}

function sendTyping() {
  forgetTyping();
  const mine = Promise.resolve(sending).then(sendInBackground).finally(() => {
    if (sending === mine) sending = null;
  });
  return (sending = mine);
}

async function sendInBackground() {
  const form = generated();
  const drafts = form.hasAttribute("data-drafts");
  const body = new FormData(form);
  for (const field of form.querySelectorAll("[type=file]")) body.delete(field.name);
  body.set("_background", "yes");
  sentAt = Date.now();
  try {
    const fresh = await send(form, body);
    const readings = new Map([...fresh.querySelectorAll("[data-reading]")].map((one) => [one.id, one.textContent]));
    for (const one of form.querySelectorAll("[data-reading]")) one.textContent = readings.get(one.id) ?? "";
    if (!drafts) return;
    if (fresh.dataset.notSaved) throw new Error(fresh.dataset.notSaved);
    form.elements._seen.value = fresh.elements._seen.value;
    if (!timer && !hasFiles(form)) form.removeAttribute("data-unsaved");
    tell(form, hasFiles(form) ? gettext("Draft saved, but not yet its files.") : gettext("Draft saved."));
  } catch (error) {
    if (drafts) tell(form, `${gettext("Not saved.")} ${error.message} ${gettext("Your text stays here.")}`, true);
    if (error.passing && !timer) schedule(LONGEST_WAIT_MS);
  }
}

// What has come back after a login is saved as if it had just been typed.
if (generated()?.matches("[data-drafts][data-restored]:not([data-not-saved])")) schedule(PAUSE_MS);

document.addEventListener("visibilitychange", () => timer && sendTyping());

addEventListener("beforeunload", (event) => {
  if (timer) sendTyping();
  if (generated()?.hasAttribute("data-unsaved")) event.preventDefault();
});

function focusOn(form) {
  const key = form.querySelector("[data-focus]")?.dataset.focus ?? "";
  const place = [key, key.replace(/\[\d+\]$/, ""), `${key}#`]
    .map((id) => document.getElementById(id))
    .find(Boolean);
  const controls = "input:not([type=hidden]), select, textarea, button";
  (place?.matches(controls) ? place : place?.querySelector(controls))?.focus();
}

async function rearrange(form, button) {
  const body = new FormData(form, button);
  form.inert = true;
  try {
    const fresh = await send(form, body);
    form.replaceWith(fresh);
    focusOn(fresh);
    if (fresh.hasAttribute("data-drafts") && !fresh.dataset.notSaved) schedule(PAUSE_MS);
  } catch (error) {
    form.inert = false;
    const note = Object.assign(document.createElement("p"), { className: "error", role: "alert" });
    note.textContent = `${gettext("That did not work.")} ${error.message}`;
    button.after(note);
  }
}

document.addEventListener("submit", (event) => {
  const form = inForm(event);
  // A draft that is on its way would pass for somebody else's change. Release and the like take
  // the newest draft along.
  if (form) forgetTyping();
  if (timer || sending) {
    event.preventDefault();
    (timer ? sendTyping() : sending).then(() => {
      forgetTyping();
      event.target.requestSubmit(event.submitter);
    });
    return;
  }
  if (!form) return;
  // A half-typed date would be sent as nothing, and too large a request would lose the form.
  let bytes = 0;
  const unfinished = [...form.elements].find((one) => {
    bytes += one.files?.[0]?.size ?? 0;
    if (one.files) one.setCustomValidity(bytes > MOST_BYTES ? gettext("This file is too large.") : "");
    return (one.validity.badInput || one.validity.customError) && one.offsetParent;
  });
  if (unfinished) {
    event.preventDefault();
    unfinished.reportValidity();
  } else if (event.submitter && event.submitter.name !== "do") {
    event.preventDefault();
    rearrange(form, event.submitter);
  } else {
    form.removeAttribute("data-unsaved");
  }
}, true);
