"use strict";
// Handles a form that the server has rendered beforehand: reads it, fills it in, and applies its checks.
// Fields are named as marina/web/forms/parts.py says.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const phoneForm = (() => {
  const CONTROLS = "input:not([type=hidden]), select, textarea";
  const entriesOf = (slot) => [...slot.querySelectorAll(":scope > .entry")];
  const numberOf = (entry) => entry.querySelector(":scope > .remove").value.split("#").at(-1);
  const blankOf = (slot) => slot.querySelector(":scope > template");
  const named = (form, name) => [...form.querySelectorAll(`[name="${CSS.escape(name)}"]`)];
  const belongs = (key, name) => key.startsWith(`data/${name}`) && "/[#?!".includes(key.charAt(`data/${name}`.length));
  const isInUse = (part) => !part.closest(".option:not(:has(> label > :checked))");

  function read(form) {
    const texts = [...new FormData(form)].filter(([key, text]) => key.startsWith("data/") && typeof text === "string");
    return Object.fromEntries(texts);
  }

  // The fields of one variable, as those of the variable `into`.
  function fieldsOf(fields, name, into = name) {
    const own = Object.entries(fields).filter(([key]) => belongs(key, name));
    return Object.fromEntries(own.map(([key, text]) => [`data/${into}${key.slice(`data/${name}`.length)}`, text]));
  }

  // Gives a list the entries with these numbers, as far as its type allows.
  function arrange(slot, wanted) {
    const blank = blankOf(slot);
    const { number: placeholder, fewest, most } = blank.dataset;
    const numbers = [...new Set(wanted.filter((one) => /^\d+$/.test(one)))];
    for (let next = 1; numbers.length < fewest; next++) if (!numbers.includes(`${next}`)) numbers.push(`${next}`);
    const present = new Map(entriesOf(slot).map((entry) => [numberOf(entry), entry]));
    for (const [number, entry] of present) if (!numbers.includes(number)) entry.remove();
    for (const number of numbers) {
      if (present.has(number)) blank.before(present.get(number));
      else blank.insertAdjacentHTML("beforebegin", blank.innerHTML.replaceAll(placeholder, number));
    }
    slot.nextElementSibling.value = numbers.join(" ");
    slot.querySelector(":scope > .add").hidden = Boolean(most) && numbers.length >= most;
    for (const entry of entriesOf(slot)) entry.querySelector(":scope > .remove").hidden = numbers.length <= fewest;
  }

  function arrangeWithin(part, fields) {
    const slots = [...part.querySelectorAll(".slot")];
    for (const slot of slots.filter((one) => !part.contains(one.parentElement.closest(".slot")))) {
      if (blankOf(slot)) arrange(slot, (fields[slot.id] ?? slot.nextElementSibling.value).split(" "));
      for (const entry of entriesOf(slot)) arrangeWithin(entry, fields);
    }
  }

  // The server chose each control for the value that it knew. A later one may need another.
  function setText(control, text) {
    if (control.tagName === "SELECT" && ![...control.options].some((one) => one.value === text)) control.add(new Option(text, text));
    if (control.tagName === "INPUT" && control.type !== "hidden" && text.includes("\n")) {
      const area = element("textarea");
      for (const { name, value } of control.attributes) if (name !== "type" && name !== "value") area.setAttribute(name, value);
      control.replaceWith(area);
      control = area;
    }
    control.value = text;
    if (control.tagName === "INPUT" && control.value !== text) Object.assign(control, { type: "text", value: text });
  }

  function fill(form, fields) {
    arrangeWithin(form, fields);
    for (const [key, text] of Object.entries(fields).filter(([name]) => !name.endsWith("#"))) {
      const controls = named(form, key);
      const last = controls.at(-1);
      if (last?.type === "radio") controls.forEach((one) => (one.checked = one.value === text));
      else if (last?.type === "checkbox") last.checked = text === "true";
      else if (last && last.type !== "file" && !last.disabled) setText(last, text);
      else if (!last && key.endsWith("!")) named(form, key.slice(0, -1))[0]?.after(element("input", { type: "hidden", name: key, value: text }));
    }
    showFiles(form);
  }

  const fileFields = (input) => ["id", "name"].map((part) => named(input.parentElement, `${input.name}/${part}`)[0]);
  const fileLink = (id, name) => element("a", { className: "file", href: `files/${id}` }, name);

  function showFiles(form) {
    for (const input of form.querySelectorAll("[type=file]")) {
      const [id, name] = fileFields(input).map((one) => one.value);
      input.parentElement.querySelector(".actions")?.remove();
      if (!id && !name) continue;
      const remove = element("button", { className: "small", name: "detach", value: input.name }, gettext("Remove"), element("span", { className: "unseen" }, ` ${name}`));
      input.before(element("div", { className: "actions" }, fileLink(id, name), remove));
    }
  }

  function setFile(form, key, id, name) {
    fill(form, { [`${key}/id`]: id, [`${key}/name`]: name });
  }

  // Does what "Add" or "Remove" asks for.
  function press(form, button) {
    if (button.name === "detach") {
      const input = named(form, button.value)[0];
      setFile(form, button.value, "", "");
      return input.focus();
    }
    const slot = button.closest(".slot");
    const numbers = entriesOf(slot).map(numberOf);
    if (button.name === "remove") {
      arrange(slot, numbers.filter((one) => one !== numberOf(button.parentElement)));
      return slot.querySelector(":scope > .add").focus();
    }
    arrange(slot, [...numbers, `${Math.max(0, ...numbers) + 1}`]);
    arrangeWithin(entriesOf(slot).at(-1), {});
    entriesOf(slot).at(-1).querySelector(CONTROLS)?.focus();
  }

  // Negative, zero or positive. Dates and times compare as text.
  function compare(text, limit, isNumber) {
    const whole = [text, limit].every((one) => /^[+-]?\d+$/.test(one));
    const [a, b] = [text, limit].map((one) => (whole ? BigInt(one) : isNumber ? Number(one.replace(",", ".")) : one));
    return (a > b) - (a < b);
  }

  function matches(text, pattern) {
    try {
      return new RegExp(`^(?:${pattern})$`, /\\[pP]/.test(pattern) || /[^\0-\uffff]/u.test(text) ? "u" : "").test(text);
    } catch {
      return true; // left to the server
    }
  }

  const TESTS = {
    pattern: (text, limit) => matches(text, limit),
    unambiguous: (text, limit, control) => !matches(text, limit) || named(control.form, `${control.name}!`)[0]?.value === text,
    minInclusive: (text, limit, control) => order(text, limit, control) >= 0,
    minExclusive: (text, limit, control) => order(text, limit, control) > 0,
    maxInclusive: (text, limit, control) => order(text, limit, control) <= 0,
    maxExclusive: (text, limit, control) => order(text, limit, control) < 0,
    length: (text, limit) => [...text].length === Number(limit),
    minLength: (text, limit) => [...text].length >= Number(limit),
    maxLength: (text, limit) => [...text].length <= Number(limit),
    fractionDigits: (text, limit) => (text.split(/[.,]/)[1] ?? "").replace(/0+$/, "").length <= Number(limit),
  };

  function order(text, limit, control) {
    const withSeconds = text.replace(/(^|T)\d\d:\d\d$/, "$&:00");
    return compare(withSeconds, limit, control.hasAttribute("data-number"));
  }

  function faultOf(control) {
    if (control.type === "file") {
      const needed = control.parentElement.querySelector("label.required");
      return needed && !fileFields(control).some((one) => one.value) ? gettext("Choose a file.") : "";
    }
    if (control.validity.badInput) return gettext("Fill this in completely.");
    const text = control.hasAttribute("data-exact") ? control.value : control.value.trim();
    if (!text.trim() && control.hasAttribute("aria-required")) return control.tagName === "SELECT" ? gettext("Choose one.") : gettext("Fill this in.");
    if (!text.trim()) return "";
    const faultIn = (typed) => JSON.parse(control.dataset.checks ?? "[]").find(([test, limit]) => !TESTS[test](typed, limit, control))?.[2] ?? "";
    return faultIn(text) && faultIn(text.trim()); // as the server does
  }

  function showFault(control, message) {
    const field = control.closest(".field");
    const id = `${control.id}-note`;
    field.querySelector(".error")?.remove();
    control.removeAttribute("aria-invalid");
    if (!message) return;
    const notes = document.getElementById(id) ?? control.insertAdjacentElement("afterend", element("div", { id }));
    notes.prepend(element("p", { className: "error" }, message));
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-describedby", id);
  }

  // Marks the fields that are wrong, and gives them.
  function check(form) {
    const controls = [...form.querySelectorAll(`.field :is(${CONTROLS})`)].filter((one) => !one.disabled);
    return controls.filter((control) => {
      const message = isInUse(control) ? faultOf(control) : "";
      showFault(control, message);
      return message;
    });
  }

  function textOf(control) {
    if (control.type === "checkbox") return control.checked ? gettext("Yes") : gettext("No");
    if (control.type === "date" && control.value && locale) return control.valueAsDate.toLocaleDateString(locale, { timeZone: "UTC", day: "2-digit", month: "2-digit", year: "numeric" });
    return control.tagName === "SELECT" ? (control.selectedOptions[0]?.text ?? "") : control.value;
  }

  // What was entered for a variable, to show later: the label and text of each field, and a file's id.
  function entered(form, name) {
    const controls = [...form.querySelectorAll(`.field :is(${CONTROLS})`)].filter((one) => belongs(one.name, name) && isInUse(one));
    return controls.map((control) => {
      const groups = [];
      for (let part = control; (part = part.parentElement.closest(".group")); ) groups.unshift(part.firstElementChild.textContent);
      const label = [...groups.slice(1), control.labels[0].textContent.trim()].join(", ");
      const [file, text] = control.type === "file" ? fileFields(control).map((one) => one.value) : ["", textOf(control)];
      return { label, text, file, whole: control.name === `data/${name}` };
    });
  }

  const valueList = (rows) => element("dl", { className: "values" }, rows.map(([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value))));

  function display(parts) {
    const one = ({ text, file }) => (file ? fileLink(file, text) : element("span", { className: text ? "text" : "muted" }, text || "—"));
    if (!parts.length || (parts.length === 1 && parts[0].whole)) return one(parts[0] ?? {});
    return valueList(parts.map((part) => [part.label, one(part)]));
  }

  // Puts a typed value in the place of one that the form shows.
  function show(form, position, parts) {
    const place = form.querySelectorAll(":scope > .card > .values > div > dd")[position];
    const [first, ...others] = place.querySelectorAll(":scope > :not(.remark)");
    first.replaceWith(display(parts));
    others.forEach((one) => one.remove());
  }

  return { read, fieldsOf, fill, setFile, press, check, showFault, entered, display, valueList, show };
})();
