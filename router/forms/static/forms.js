"use strict";
// Forms work without this. With it, adding or removing a part does not reload the page, and
// nobody leaves unsaved answers by accident.

const MOST_BYTES = 26 * 1024 * 1024;
const generated = () => document.querySelector("form[data-generated]");
const inForm = (event) => event.target.closest("form[data-generated]");

document.addEventListener("input", (event) => inForm(event)?.setAttribute("data-unsaved", ""));

addEventListener("beforeunload", (event) => {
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
    const response = await fetch(form.action, { method: "POST", body });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("form[data-generated]");
    if (!fresh) throw new Error(page.querySelector("main p")?.textContent);
    form.replaceWith(fresh);
    focusOn(fresh);
  } catch (error) {
    form.inert = false;
    const note = Object.assign(document.createElement("p"), { className: "error", role: "alert" });
    note.textContent = `That did not work. ${error.message}`;
    button.after(note);
  }
}

document.addEventListener("submit", (event) => {
  const form = inForm(event);
  if (!form) return;
  // A half-typed date would be sent as nothing, and too large a request would lose the form.
  let bytes = 0;
  const unfinished = [...form.elements].find((one) => {
    bytes += one.files?.[0]?.size ?? 0;
    if (one.files) one.setCustomValidity(bytes > MOST_BYTES ? "This file is too large." : "");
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
