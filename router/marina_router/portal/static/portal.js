"use strict";
// Keeps the parts marked data-live up to date, but never moves what somebody is about to press.

const busy = (part) => part.querySelector("tr:hover, :focus");

async function refresh() {
  const parts = [...document.querySelectorAll("[data-live]")];
  if (!parts.length || document.hidden) return;
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of parts.filter((one) => !busy(one))) {
    const fresh = page.getElementById(part.id);
    if (fresh) part.replaceChildren(...fresh.childNodes);
    else if (!response.redirected) location.reload();
  }
}

setInterval(refresh, 10_000);
document.addEventListener("visibilitychange", refresh);
