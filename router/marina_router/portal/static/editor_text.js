"use strict";
// The editor's text area: line numbers, colours, marks on lines, and indentation.

const source = (() => {
  const area = document.getElementById("text");
  const rows = document.getElementById("lines");
  const view = area.closest(".code-view");
  const TOKENS = /(?<comment>(?<!\S)#.*)|(?<name>(?<=^ *(?:- )?|[{,] *)\w[\w -]{0,80}(?=:(?: |$)))|(?<literal>"[^"]*"|(?<!\w)'[^']*'|\b(?:\d[\d.]*|true|false|otherwise)\b)/g;
  const LONGEST_COLOURED = 1000;
  let shown = [];
  let tabIndents = false; // not for somebody who is only tabbing past

  function row(line) {
    const element = document.createElement("div");
    let end = 0;
    for (const found of line.length > LONGEST_COLOURED ? [] : line.matchAll(TOKENS)) {
      const className = Object.keys(found.groups).find((kind) => found.groups[kind]);
      element.append(line.slice(end, found.index), Object.assign(document.createElement("span"), { className, textContent: found[0] }));
      end = found.index + found[0].length;
    }
    element.append(line.slice(end));
    return element;
  }

  // Only the lines that have changed are made anew.
  function paint() {
    const lines = area.value.split("\n");
    const most = Math.min(lines.length, shown.length);
    let [head, tail] = [0, 0];
    while (head < most && lines[head] === shown[head]) head++;
    while (head + tail < most && lines.at(-1 - tail) === shown.at(-1 - tail)) tail++;
    for (const old of [...rows.children].slice(head, shown.length - tail)) old.remove();
    const fresh = new DocumentFragment();
    for (const line of lines.slice(head, lines.length - tail)) fresh.append(row(line));
    rows.insertBefore(fresh, rows.children[head] ?? null);
    shown = lines;
    area.scrollTop = 0;
  }

  const lineStart = (position) => (position ? area.value.lastIndexOf("\n", position - 1) + 1 : 0);
  // Unlike setting the value, this can be undone.
  const type = (text) => document.execCommand("insertText", false, text);

  function indent(outwards) {
    const { selectionStart: from, selectionEnd: to, value } = area;
    if (from === to && !outwards) return type("  ");
    const start = lineStart(from);
    const end = `${value}\n`.indexOf("\n", Math.max(from, to - 1));
    const before = value.slice(start, end);
    const after = outwards ? before.replace(/^ {1,2}/gm, "") : before.replace(/^(?=.)/gm, "  ");
    if (after === before) return;
    area.setSelectionRange(start, end);
    type(after);
    if (from === to) area.selectionStart = area.selectionEnd = Math.max(start, from + after.length - before.length);
    else area.setSelectionRange(start, start + after.length);
  }

  function newLine() {
    const before = area.value.slice(lineStart(area.selectionStart), area.selectionStart);
    type(`\n${before.match(/^ */)[0]}${before.trimEnd().endsWith(":") ? "  " : ""}`);
  }

  area.addEventListener("input", paint);
  area.addEventListener("pointerdown", () => (tabIndents = true));
  area.addEventListener("blur", () => (tabIndents = false));
  area.addEventListener("keydown", (event) => {
    if (!["Tab", "Shift"].includes(event.key)) tabIndents = event.key !== "Escape";
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter") newLine();
    else if (event.key === "Tab" && tabIndents) indent(event.shiftKey);
    else return;
    event.preventDefault();
  });
  paint();

  return {
    area,
    paint,
    caretLine: () => area.value.slice(0, area.selectionStart).split("\n").length,
    mark(className, numbers) {
      for (const old of rows.querySelectorAll(`:scope > .${className}`)) old.classList.remove(className);
      for (const number of numbers) rows.children[number - 1]?.classList.add(className);
    },
    goTo(wanted) {
      const number = Math.min(wanted, shown.length);
      const start = shown.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
      const position = start + shown[number - 1].match(/^ */)[0].length;
      area.setSelectionRange(position, position);
      area.focus({ preventScroll: true });
      view.scrollTop = rows.children[number - 1].offsetTop - view.clientHeight / 3;
      view.scrollIntoView({ block: "nearest" });
    },
  };
})();
