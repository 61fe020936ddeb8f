"use strict";
// Selecting rows of work, and keeping the place in a list across the pages that lead back to it.

const boxes = (within = document) => [...within.querySelectorAll("[name=item]:enabled")];

function showSelected() {
  const count = document.querySelector("[data-selected]");
  if (count) count.textContent = boxes().filter((box) => box.checked).length;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-select-all]")) {
    for (const box of boxes(target.closest("table"))) box.checked = target.checked;
  }
  showSelected();
});
document.addEventListener("refreshed", showSelected);
addEventListener("pageshow", showSelected);

// Leaving through a row or the selection notes where the page stood, and which row it was.
function keepPlace({ target }) {
  if (!target.closest("tr[data-key] :is(a, button), #selected button")) return;
  const row = (target.closest("#selected") ? boxes().find((box) => box.checked) : target)?.closest("tr");
  if (!row) return;
  const section = row.closest("[data-section]");
  const place = {
    address: location.href,
    section: section.id,
    key: row.dataset.key,
    index: row.sectionRowIndex,
    top: row.getBoundingClientRect().top,
  };
  sessionStorage.setItem("place", JSON.stringify(place));
}

// The row may be gone. Then the one that took its place stands where it stood.
function returnToPlace() {
  const place = JSON.parse(sessionStorage.getItem("place"));
  sessionStorage.removeItem("place");
  if (place?.address !== location.href) return;
  const rows = [...(document.getElementById(place.section)?.querySelectorAll("tr[data-key]") ?? [])];
  const row = rows.find((one) => one.dataset.key === place.key) ?? rows[place.index] ?? rows.at(-1);
  if (!row) return;
  const top = scrollY + row.getBoundingClientRect().top - place.top;
  document.body.style.minHeight = `${top + innerHeight}px`; // the list may have become shorter
  scrollTo(0, top);
  row.querySelector("a").focus({ preventScroll: true });
}

document.addEventListener("click", keepPlace);
returnToPlace();
