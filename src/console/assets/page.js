// Wires up whatever the page has.

import { colour } from "./colour.js";
import { addPackage, attempt, build, follow, loadInto, run } from "./live.js";

const each = (selector, wire) => document.querySelectorAll(selector).forEach(wire);
/** On the document, so that it also serves the forms that come with a result. */
const onSubmit = (selector, work) =>
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.matches(selector)) return;
    event.preventDefault();
    const isChoosing = event.submitter?.matches("[data-choose]");
    const place = form.querySelector(isChoosing ? "#selection" : ".outcome");
    attempt(form, place, () => (isChoosing ? post : work)(form, place));
  });

/** The control is in the browser's time zone, and the hidden field after it is in UTC. */
function wireLocalTime(control) {
  const sent = control.nextElementSibling;
  const time = new Date(sent.value);
  if (sent.value) control.value = new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  control.addEventListener("change", () => (sent.value = control.value && new Date(control.value).toISOString()));
}

function post(form, place) {
  const body = new FormData(form);
  for (const file of form.querySelector("[type=file]")?.files ?? []) body.append("file_name", file.name);
  place.replaceChildren(Object.assign(document.createElement("p"), { className: "working", textContent: "Working…" }));
  return loadInto(place, form.action, { method: "POST", body });
}

function showLocalTimes() {
  each("time", (time) => {
    const seconds = "short" in time.dataset ? {} : { second: "2-digit" };
    const style = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...seconds };
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
  });
}

/** The channel narrows the events, and the event decides which fields apply. One that is hidden is not sent. */
function wireEvents(channel) {
  const { form } = channel;
  const { event, language } = form.elements;
  const all = [...event.options];
  const update = () => {
    each("[data-event]", (about) => (about.hidden = about.dataset.event !== event.value));
    const [isScheduled, isAddress] = [event.value === "scheduled_run", "url" in form.elements && !language.value];
    const hasSubject = "hasSubject" in event.selectedOptions[0].dataset;
    const applies = { matcher: hasSubject, schedule: isScheduled, timezone: isScheduled, url: isAddress, code: !isAddress, variables: !isAddress };
    for (const [name, isShown] of Object.entries(applies)) {
      each(`[data-field=${name}]`, (field) => (field.hidden = form.elements[name].disabled = !isShown));
    }
  };
  const narrow = () => {
    const chosen = event.selectedOptions[0];
    event.replaceChildren(...all.filter((option) => option.dataset.channel === channel.value));
    event.selectedIndex = Math.max([...event.options].indexOf(chosen), 0);
    update();
  };
  channel.value = event.selectedOptions[0].dataset.channel;
  channel.addEventListener("change", narrow);
  form.addEventListener("change", update);
  narrow();
}

function wireRows(add) {
  const blank = add.previousElementSibling.cloneNode(true);
  add.parentElement.addEventListener("click", ({ target }) => {
    if (target === add) {
      add.before(blank.cloneNode(true));
      add.previousElementSibling.querySelector("input").focus();
    } else if (target.matches("[data-remove-row]")) {
      target.parentElement.remove();
      add.focus();
    }
  });
}

showLocalTimes();
document.addEventListener("loaded", showLocalTimes);
each("[data-colour]", colour);
each("#channel", wireEvents);
each("[data-add-row]", wireRows);
each("[data-select]", (input) => input.select());
each("[data-follow]", (place) => attempt(place, place, () => follow(place)));
each("[data-confirm]", (form) => form.addEventListener("submit", (event) => confirm(form.dataset.confirm) || event.preventDefault()));
each("[data-local]", wireLocalTime);
onSubmit("[data-add]", addPackage);
onSubmit("[data-build]", build);
onSubmit("[data-run]", run);
onSubmit("[data-fragment]", post);
// Each preview takes a sandbox, so only the first on a run's own page is drawn unasked.
document.querySelector("section.outcome .document")?.requestSubmit();
document.querySelector("[aria-invalid]")?.focus();
