"use strict";
// The page for work on this device: the list of check-outs, their forms, taking work and logging out.

const RETRY_MS = 15_000;
const PHOTO_BYTES = 600 * 1024; // a larger photo is scaled down
const PHOTO_PIXELS = 1600;
const { base } = phoneStore;
const byId = (id) => document.getElementById(id);
const heading = document.querySelector("h1");
const PAGE_TITLE = heading.textContent;
const fillIn = (text, ...values) => text.replaceAll("{}", () => values.shift());
const button = (label, onclick, className = "", about = "") =>
  element("button", { type: "button", className, onclick }, label, about && element("span", { className: "unseen" }, ` ${about}`));
const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);
const link = (href, text, className = "button") => element("a", { href, className }, text);
const note = (tone, ...content) => element("p", { className: `notice ${tone}` }, ...content);
const card = (...content) => element("section", { className: "card" }, ...content);
const actions = (...content) => element("div", { className: "actions" }, ...content);
const caseTitle = (of) => fillIn(gettext("{}, case {}"), of.model, of.case) + (of.reference ? ` · ${of.reference}` : "");
const LOGIN = `${base}/login`; // it leads to the worklist, which locks another person's work away

let person = null;
let connection = "sent"; // what the last attempt to reach the server gave
let listed = ""; // what the list shows, if that is on the page
let writing = 0;
let drawing = Promise.resolve();

function say(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

function present(title, lead, ...content) {
  const moved = heading.textContent !== title;
  heading.textContent = title;
  document.title = document.title.replace(/.* · /, () => `${title} · `);
  document.querySelector(".lead").textContent = lead;
  byId("view").replaceChildren(...content.flat().filter(Boolean));
  if (!moved) return;
  byId("main").focus();
  scrollTo(0, 0);
}

function go(hash, notice = "") {
  history.replaceState(null, "", `${base}/phone${hash}`);
  return draw(notice);
}

// Asks before something that cannot be undone.
function confirmed(question, consequence, label) {
  const answer = (value, text, className) => element("button", { value, className }, text);
  const buttons = element("div", { className: "actions end" }, answer("", gettext("Go back"), ""), answer("yes", label, "primary"));
  const dialog = element("dialog", { ariaLabel: question }, element("form", { method: "dialog", className: "stack" }, element("h2", {}, question), element("p", {}, consequence), buttons));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => (dialog.remove(), resolve(dialog.returnValue === "yes"))));
}

async function change(id, edit) {
  writing++;
  return phoneStore.change(person, id, edit).finally(() => writing--);
}

async function take(id) {
  present(PAGE_TITLE, "", note("", gettext("Getting the work. Keep this page open.")));
  try {
    const { login } = await phoneSync.session();
    if (!login) throw new Error(gettext("Your login has ended."));
    const response = await phoneSync.ask(`/phone/checkouts/${id}`, {}, phoneSync.LONG_MS);
    const plan = await response.json();
    if (!response.ok) throw new Error(plan.message);
    await phoneSync.keepPage();
    if (plan.version !== phoneStore.VERSION) throw new Error(gettext("Marina has been updated. Try again."));
    await phoneStore.add(await phoneStore.person(), id, { ...plan, token: response.headers.get("return-token") });
    navigator.storage.persist?.();
    go("", gettext("The work is on this device. You can do it without a network."));
  } catch (error) {
    const cause = error.name === "QuotaExceededError" ? gettext("Its storage is full.") : error.name === "Error" ? error.message : gettext("Marina is not answering.");
    say("error", `${gettext("The work is not on this device.")} ${cause}`);
    present(PAGE_TITLE, "", actions(button(gettext("Try again"), () => location.reload(), "primary"), link(`${base}/offline/${id}`, gettext("See the check-out"))));
  }
}

async function sendNow() {
  const waiting = async () => person && (await phoneSync.checkouts(person)).some(({ plan, work }) => work && phonePlan.isToBeSent(plan, work));
  await phoneStore.saveAgain();
  connection = await phoneSync.sendAll();
  if (connection === "network" && (await waiting())) navigator.serviceWorker.ready.then((worker) => worker.sync?.register("return")).catch(() => {});
  await refresh();
}

function enteredValues(entry) {
  const rows = Object.values(entry.entered).map(({ label, parts }) => [label, phoneForm.display(parts)]);
  return rows.length > 0 && phoneForm.valueList(rows);
}

// Takes back this step and those after it. Their forms open again with what was entered.
function reopen(work, position) {
  if (work.sent || work.returned) return;
  const drafts = Object.entries(work.drafts).map(([item, draft]) => ({ item, ...draft }));
  work.aside.unshift(...work.steps.splice(position), ...drafts);
  Object.assign(work, { drafts: {}, refusal: null, ending: false });
}

function refusalOf(work) {
  const { message, missing, tooLarge, step } = work.refusal;
  const why = missing ? fillIn(gettext("There was no room to store {}. Choose it again."), missing) : tooLarge ? gettext("It is too large to send.") : message;
  return [gettext("Not accepted. All that you entered is still here."), work.steps[step - 1] && `${work.steps[step - 1].title}:`, why].filter(Boolean).join(" ");
}

function checkoutCard({ id, plan, work, unreadable }) {
  const remove = () => phoneStore.remove(person, id).then(refresh);
  const edit = (how) => () => change(id, how).then(refresh).then(sendNow);
  if (unreadable) return card(note("warn", fillIn(gettext("Check-out {} was stored by another version of Marina or with another key. It is left as it is."), id)));
  if (work.returned) {
    return card(element("h2", {}, caseTitle(work), " ", badge(gettext("Returned"), "good")), element("p", {}, work.returned), actions(button(gettext("Close"), remove, "", caseTitle(work))));
  }
  const { offers } = phonePlan.follow(plan, work.steps);
  const due = phonePlan.isToBeSent(plan, work);
  const state = work.refusal ? badge(gettext("Not accepted"), "bad") : due ? badge(gettext("Waiting to be sent"), "warn") : badge(gettext("In progress"), "info");

  function todo(offer) {
    const { title, detail } = plan.forms[offer.form];
    const twins = offers.filter((one) => plan.forms[one.form].title === title);
    const name = twins.length > 1 ? `${title} ${twins.indexOf(offer) + 1}` : title;
    const begun = work.drafts[offer.item] || work.aside.some((one) => one.item === offer.item);
    const open = link(`#${id}/${encodeURIComponent(offer.item)}`, gettext("Open"), "button primary");
    open.append(element("span", { className: "unseen" }, ` ${name}`));
    return element("li", {}, element("span", {}, name, " ", begun && badge(gettext("Draft")), twins.length > 1 && element("small", {}, detail)), open);
  }

  function done(step, position) {
    const again = () => change(id, (newest) => reopen(newest, position)).then(() => (location.hash = `#${id}/${encodeURIComponent(step.item)}`));
    return [element("div", { className: "done-step" }, element("h4", {}, step.title), !work.sent && button(gettext("Change"), again, "small", step.title)), enteredValues(step)];
  }

  async function returnNow() {
    const sure = !offers.length || (await confirmed(gettext("Return the work now?"), gettext("Returning ends the reservation. Tasks that are not done are offered again."), gettext("Return")));
    if (sure) await edit((newest) => Object.assign(newest, { refusal: null, ending: true }))();
  }

  async function discard() {
    const lost = work.refusal?.kept ? gettext("What you returned is kept with the check-out.") : gettext("What you entered is lost. The tasks stay reserved until you revoke the check-out or its time is up.");
    if (await confirmed(gettext("Remove this work from the device?"), lost, gettext("Remove"))) await remove();
  }

  const aside = work.aside.flatMap((one) => [element("div", { className: "done-step" }, element("h4", {}, one.title)), enteredValues(one)]);
  const canReturn = !due && work.steps.length + Object.keys(work.drafts).length > 0;
  const shown = card(
    element("h2", {}, caseTitle(plan), " ", state),
    plan.about && element("p", {}, element("strong", {}, plan.about)),
    element("p", { className: "hint" }, fillIn(gettext("To be returned by {}."), local.format(plan.expires_at))),
    plan.expires_at <= Date.now() && !work.refusal && note("warn", gettext("By this device's clock the reservation has expired. The server will keep what you enter for you to read, but the case will not take it.")),
    work.refusal && note("bad", refusalOf(work)),
    due && note("", connection === "login" ? gettext("It is sent as soon as you log in.") : gettext("It is sent by itself as soon as there is a network.")),
    !due && offers.length > 0 && [element("h3", {}, gettext("To do")), element("ul", { className: "todo" }, offers.map(todo))],
    work.steps.length > 0 && [element("h3", {}, gettext("Done, and still to be sent")), ...work.steps.flatMap(done)],
    aside.length > 0 && element("details", {}, element("summary", {}, gettext("Entered, but not in use")), element("div", { className: "stack" }, aside)),
    actions(
      canReturn && button(offers.length ? gettext("Return what is done") : gettext("Try again"), returnNow),
      due && !work.sent && offers.length > 0 && button(gettext("Go on working"), edit((newest) => (newest.ending = Boolean(newest.sent)))),
      button(gettext("Remove from this device"), discard, "danger"),
    ),
  );
  shown.dataset.checkout = id;
  return shown;
}

async function showList() {
  const all = person ? await phoneSync.checkouts(person) : [];
  const content = JSON.stringify([person?.id, connection, all.map(({ id, work }) => [id, work])]);
  if (content === listed) return;
  listed = content;
  const empty = (title, text) => element("div", { className: "empty" }, element("strong", {}, title), element("p", {}, text));
  present(
    PAGE_TITLE,
    person?.name ?? "",
    connection === "network" && note("", gettext("There is no connection to Marina.")),
    person && connection === "login" && note("warn", gettext("Your login has ended."), " ", link(LOGIN, gettext("Log in"), "")),
    !person && empty(gettext("Nobody is logged in"), gettext("Log in to see your work. That needs a network.")),
    person && !all.length && empty(gettext("No work on this device"), gettext("Open a work item and choose “Take offline”.")),
    all.map(checkoutCard),
    person ? actions(link(`${base}/work`, gettext("To your worklist")), link("#logout", gettext("Log out"))) : actions(link(LOGIN, gettext("Log in"), "button primary")),
  );
}

async function scaledDown(file) {
  if (file.type !== "image/jpeg" || file.size <= PHOTO_BYTES) return file;
  const image = await createImageBitmap(file).catch(() => null);
  if (!image) return file;
  const scale = Math.min(1, PHOTO_PIXELS / Math.max(image.width, image.height));
  const canvas = element("canvas", { width: Math.round(image.width * scale), height: Math.round(image.height * scale) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  const smaller = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.8));
  return smaller?.size < file.size ? smaller : file;
}

const asBase64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",").at(-1)), onerror: () => reject(reader.error) });
    reader.readAsDataURL(blob);
  });

// Stores a chosen file and gives its id, or fails with the reason. Files that no form names make room.
async function attach(id, plan, file, name) {
  const content = await scaledDown(file);
  const number = String(1 + Number(crypto.getRandomValues(new BigUint64Array(1))[0] >> 12n));
  let unused = [];
  await change(id, (work) => {
    const texts = new Set([...work.steps, ...work.aside, ...Object.values(work.drafts)].flatMap((one) => Object.values(one.fields)));
    unused = Object.keys(work.files).filter((one) => !texts.has(one));
    for (const one of unused) delete work.files[one];
    const room = Object.values(work.files).reduce((left, one) => left - one.bytes, plan.files_bytes);
    if (content.size > room || Object.keys(work.files).length >= plan.most_files) {
      throw new Error(fillIn(gettext("There is no room for {}. This work has {} kB left for files."), name, Math.floor(room / 1024)));
    }
    work.files[number] = { name, bytes: content.size };
  });
  await phoneStore.remove(person, id, (part) => unused.some((one) => part === `file ${one}`));
  await phoneStore.write(person, id, `file ${number}`, { name, content: await asBase64(content) });
  return number;
}

async function showForm(id, item) {
  const checkout = person && (await phoneSync.checkouts(person)).find((one) => one.id === id && one.plan && !one.work.returned);
  const { plan, work } = checkout || {};
  const { offers, values } = checkout && !work.ending && !work.sent ? phonePlan.follow(plan, work.steps) : { offers: [] };
  const offer = offers.find((one) => one.item === item);
  if (!offer) return void go("");
  const { title, lead, html, shown, asked } = plan.forms[offer.form];
  const saved = element("span", { className: "hint", ariaLive: "polite" });
  const summary = element("div", { className: "notice bad", role: "alert", tabIndex: -1, hidden: true });
  const form = element("form", { className: "stack generated", noValidate: true, innerHTML: html });
  form.dataset.checkout = id;
  form.prepend(element("button", { className: "unseen", value: "draft", tabIndex: -1, ariaHidden: "true" }), summary);
  form.append(actions(element("button", { className: "primary", value: "submit" }, gettext("Complete")), link("#", gettext("Back")), saved));
  present(title, lead, element("p", { className: "hint" }, caseTitle(plan)), form);

  // What earlier forms gave follows a later change to them, unless it was changed here too.
  const given = {};
  phoneForm.fill(form, {});
  for (const [name, position] of Object.entries(offer.given)) {
    const { step, name: from } = values[position];
    const { parts } = step.entered[from];
    if (shown.includes(name)) phoneForm.show(form, shown.indexOf(name), parts);
    else if (parts.some((part) => part.text)) phoneForm.fill(form, phoneForm.fieldsOf(step.fields, from, name));
    if (name in asked) given[name] = phoneForm.fieldsOf(phoneForm.read(form), name);
  }
  const begun = work.drafts[item] ?? work.aside.find((one) => one.item === item);
  if (begun) phoneForm.fill(form, begun.fields);
  for (const name of begun?.untouched ?? []) phoneForm.fill(form, given[name] ?? {});

  function entry() {
    const fields = phoneForm.read(form);
    const isAsGiven = (name) => JSON.stringify(phoneForm.fieldsOf(fields, name)) === JSON.stringify(given[name]);
    const entered = Object.entries(asked).map(([name, label]) => [name, { label, parts: phoneForm.entered(form, name) }]);
    return { title, fields, entered: Object.fromEntries(entered), untouched: Object.keys(given).filter(isAsGiven) };
  }

  // Another tab may have done or sent this item meanwhile.
  const doneBefore = (steps) => steps.filter((step) => step.item === item).length;
  const isOpen = (newest) =>
    !newest.returned && !newest.sent && doneBefore(newest.steps) === doneBefore(work.steps) && phonePlan.follow(plan, newest.steps).offers.find((one) => one.item === item);

  async function save(edit) {
    const stored = await change(id, (newest) => {
      const open = isOpen(newest);
      if (!open) return false;
      const earlier = newest.drafts[item] ? -1 : newest.aside.findIndex((one) => one.item === item);
      if (earlier >= 0) newest.aside.splice(earlier, 1);
      edit(newest, open);
      return true;
    });
    if (!stored) say("error", gettext("This task was done or sent in another window. What you see here is not saved."));
    return stored;
  }

  let typed = 0;
  async function saveDraft() {
    const turn = ++typed;
    const draft = entry();
    saved.textContent = "";
    const stored = await save((newest) => (newest.drafts[item] = draft));
    if (turn === typed) saved.textContent = stored && !phoneStore.hasUnsaved() ? gettext("Draft saved.") : gettext("Not saved.");
  }

  function refuse(text, wrong = []) {
    const jump = (control) => element("li", {}, Object.assign(link("#", control.labels[0].textContent.trim(), ""), { onclick: (event) => (event.preventDefault(), control.focus()) }));
    summary.replaceChildren(element("p", {}, element("strong", {}, text), " ", gettext("All that you entered is still here.")), element("ul", { className: "faults" }, wrong.slice(0, 12).map(jump)));
    summary.hidden = false;
    summary.focus();
  }

  let attaching = Promise.resolve();
  async function complete() {
    await attaching;
    const wrong = phoneForm.check(form);
    if (wrong.length) return refuse(gettext("Please correct these fields."), wrong);
    const step = { item, at: Date.now(), ...entry() };
    try {
      const stored = await save((newest, open) => {
        const move = phonePlan.moveOf(open, step.fields);
        if (!move || move.refusal) throw new RangeError(move?.refusal ?? gettext("Choose one of the listed answers."));
        newest.steps.push(step);
        newest.refusal = null;
        const left = plan.states[move.state].map((one) => one.item);
        delete newest.drafts[item];
        for (const name of Object.keys(newest.drafts).filter((one) => !left.includes(one))) {
          newest.aside.push({ item: name, ...newest.drafts[name] });
          delete newest.drafts[name];
        }
      });
      if (stored) await go("", fillIn(gettext("{} is complete."), title)).then(() => void sendNow());
    } catch (error) {
      refuse(error.message);
    }
  }

  async function chosen(input) {
    const [file] = input.files;
    const name = [...file.name.replace(/[\0-\x1f]/g, "")].slice(-200).join("").toWellFormed?.() ?? file.name;
    writing++;
    try {
      phoneForm.setFile(form, input.name, await attach(id, plan, file, name), name);
      phoneForm.showFault(input, "");
      await saveDraft();
    } catch (error) {
      phoneForm.showFault(input, error.message);
    }
    writing--;
    input.value = "";
  }

  let completing = null;
  form.oninput = ({ target }) => void (target.type === "file" || saveDraft());
  form.onchange = ({ target }) => void (target.files?.length && (attaching = attaching.then(() => chosen(target))));
  form.onsubmit = (event) => {
    event.preventDefault();
    const { submitter } = event;
    if (submitter?.value === "submit") return void (completing ??= complete().finally(() => (completing = null)));
    if (submitter?.name) phoneForm.press(form, submitter);
    saveDraft();
  };
}

async function logOut() {
  present(PAGE_TITLE, "");
  if (await phoneSync.logOut()) location.replace(`${base}/login`);
  else go("", gettext("You have logged out."));
}

async function showLogout() {
  const all = person ? await phoneSync.checkouts(person) : [];
  const unsent = all.filter(({ work }) => work && phonePlan.hasEntries(work));
  if (!unsent.length) return logOut();
  const unsaved = phoneStore.hasUnsaved();
  present(
    gettext("You have work that has not been sent"),
    "",
    card(
      element("ul", {}, unsent.map(({ plan }) => element("li", {}, caseTitle(plan)))),
      element("p", {}, unsaved ? gettext("Part of it is not saved. Make room or return it before you log out.") : gettext("If you log out, it stays on this device, where nobody else can read it. It is sent only when you log in here again.")),
      actions(link("#", gettext("See the work"), "button primary"), !unsaved && button(gettext("Log out anyway"), logOut, "danger")),
    ),
  );
}

// One at a time, so that a slow drawing never replaces a later one.
function inTurn(work) {
  return (drawing = drawing.then(work).catch((error) => say("error", `${gettext("That did not work.")} ${error.message}`)));
}

function draw(notice = "") {
  return inTurn(async () => {
    say("notice", notice);
    say("error", "");
    [person, listed] = [await phoneStore.person(), ""];
    const [first, second] = location.hash.slice(1).split("/");
    if (first === "take" && /^\d+$/.test(second)) return take(second);
    if (first === "logout") return showLogout();
    return second ? showForm(first, decodeURIComponent(second)) : showList();
  });
}

// Follows what other tabs and the service worker have done, but leaves a form to its writer.
function refresh() {
  return inTurn(async () => {
    const before = person;
    person = await phoneStore.person();
    if (before && before.id !== person?.id && !location.hash.startsWith("#take")) go("");
    else if (listed) await showList();
  });
}

async function download(id, file) {
  const found = (await phoneStore.read(person, id, `file ${file}`)) ?? (await phoneStore.read(person, id, "plan"))?.files[file];
  if (!found) return say("error", gettext("This attachment is not on this device."));
  const blob = new Blob([Uint8Array.from(atob(found.content), (one) => one.charCodeAt(0))], { type: "application/octet-stream" });
  element("a", { href: URL.createObjectURL(blob), download: found.name }).click();
}

if (isSecureContext && "serviceWorker" in navigator) {
  byId("view").addEventListener("click", (event) => {
    const file = event.target.closest("a.file");
    if (!file) return;
    event.preventDefault();
    download(file.closest("[data-checkout]").dataset.checkout, file.getAttribute("href").split("/").at(-1));
  });
  // "Skip to content" must not leave the form.
  document.querySelector(".skip").onclick = (event) => (event.preventDefault(), byId("main").focus());
  addEventListener("hashchange", () => draw());
  addEventListener("online", sendNow);
  addEventListener("beforeunload", (event) => (writing || phoneStore.hasUnsaved()) && event.preventDefault());
  document.addEventListener("visibilitychange", () => document.hidden || sendNow());
  phoneStore.events.addEventListener("changed", refresh);
  phoneStore.events.addEventListener("written", () => (byId("unsaved").hidden = !phoneStore.hasUnsaved()));
  setInterval(() => (connection === "network" ? sendNow() : phoneStore.saveAgain()), RETRY_MS);
  const leaving = location.hash === "#logout";
  draw().then(() => leaving || sendNow().then(() => connection !== "network" && phoneSync.keepPage())).catch(() => {});
} else {
  say("error", gettext("Work can be kept in a browser only if the portal's address begins with https, and not in every private window."));
}
