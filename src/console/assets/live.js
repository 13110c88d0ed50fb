// Builds and runs, with their output as it arrives. What a run printed is only ever set as text.

const { base, workspace, csrf } = document.body.dataset;
const MAX_LOG_CHARACTERS = 200_000;

const make = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });

function callApi(path, { headers, ...options }) {
  return fetch(`/v1/${path}?workspace=${workspace}`, { ...options, headers: { "x-csrf-token": csrf, ...headers } });
}

/** Shows each update in a log, and returns the result. */
async function watch(path, options, place, onAccepted = () => {}) {
  const log = Object.assign(make("pre", "log"), { tabIndex: 0, ariaLive: "off" });
  place.replaceChildren(make("p", "working", "Working…"), log);
  const response = await callApi(path, { ...options, headers: { accept: "text/event-stream", ...options.headers } });
  if (response.status === 401) throw { message: "You are signed out", hint: "Sign in again in another tab." };
  if (!response.ok) throw (await response.json()).error;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", shown = 0, chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    rest = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const [[name, data]] = Object.entries(JSON.parse(line.slice(5)));
      if (name === "result") return data;
      if (name === "error") throw data;
      if (name === "accepted") onAccepted(data);
      else shown += log.appendChild(make("span", name, name.startsWith("std") ? data : `${data}\n`)).textContent.length;
      while (shown > MAX_LOG_CHARACTERS && log.childNodes.length > 1) shown -= log.removeChild(log.firstChild).textContent.length;
    }
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }
  throw { message: "The answer was cut off", hint: "The list of runs shows what became of a run." };
}

/** Puts in a part of a page, which the server has escaped. */
export async function loadInto(place, url, options) {
  const response = await fetch(url, options);
  if (!response.ok || response.redirected) throw { message: "That was refused", hint: "Load the page again, and sign in if it asks." };
  place.innerHTML = await response.text();
  place.dispatchEvent(new Event("loaded", { bubbles: true }));
}

/** One thing at a time for each form. A problem goes beside the parameter that it names, or else into the place. */
export async function attempt(form, place, work) {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  form.querySelectorAll(".error").forEach((old) => old.remove());
  form.querySelectorAll("[aria-invalid]").forEach((control) => (control.ariaInvalid = null));
  try {
    await work();
  } catch ({ message, hint = "" }) {
    const note = Object.assign(make("p", "error", `${message.replace(/\.$/, "")}. ${hint}`), { role: "alert" });
    const control = [...form.querySelectorAll("[data-parameter]")].find((one) => message.includes(`parameter \`${one.dataset.parameter}\``));
    if (control) control.ariaInvalid = "true";
    control ? control.after(note) : place.prepend(note);
  } finally {
    form.ariaBusy = "false";
    place.querySelector(".working")?.remove();
  }
}

export async function build(form, place) {
  const { cached } = await watch(`environments/${form.dataset.build}/build`, { method: "POST" }, place);
  const page = await (await fetch(`${base}/environments/${form.dataset.build}`)).text();
  document.querySelector("#image").replaceWith(new DOMParser().parseFromString(page, "text/html").querySelector("#image"));
  place.prepend(make("p", "notice good", cached ? "The image is up to date." : "Built."));
}

export async function addPackage(form, place) {
  const { name, value } = form.elements.package;
  const body = JSON.stringify({ [name]: [value.trim()] });
  const { passed, checks } = await watch(`environments/${form.dataset.add}/add`, { method: "POST", body }, place);
  const shown = checks.filter((check) => !check.passed || check.name === "added");
  place.prepend(...shown.map((check) => make("p", `notice said ${passed ? "good" : "bad"}`, check.detail.replaceAll("`", ""))));
}

export async function run(form, place) {
  const files = [...form.querySelector("[type=file]").files];
  // A browser gives a file without its folder, so it takes the place of the earlier run's input of the same name.
  const needed = [...form.querySelectorAll("[data-needed]")].map((note) => note.dataset.needed);
  const pathOf = (name) => needed.find((path) => path.endsWith(`/${name}`)) ?? name;
  const stored = [...form.querySelectorAll("[data-stored]:checked")].map((box) => JSON.parse(box.value));
  const request = { inputs: [...stored, ...files.map(({ name, size }) => ({ name: pathOf(name), size }))] };
  if (form.dataset.snippet) {
    const given = [...form.querySelectorAll("[data-parameter]")].filter((control) => control.value || "required" in control.dataset);
    request.snippet = form.dataset.snippet;
    request.parameter_texts = given.map((control) => [control.dataset.parameter, control.value]);
  } else {
    const { code, language, environment, task } = form.elements;
    Object.assign(request, { code: code.value, language: language.value }, environment.value ? { environment: environment.value } : { task: task.value });
  }
  const cancel = form.querySelector("[data-cancel]");
  const offerCancel = (id) => Object.assign(cancel, { hidden: false, onclick: () => callApi(`runs/${id}/cancel`, { method: "POST" }) });
  const body = new Blob([`${JSON.stringify(request)}\n`, ...files]);
  const options = { method: "POST", body, headers: { "content-type": "application/vnd.hotbed.run" } };
  place.scrollIntoView({ block: "nearest" });
  const { id } = await watch("runs", options, place, offerCancel).finally(() => (cancel.hidden = true));
  await loadInto(place, `${base}/runs/${id}/result`);
}

export async function follow(place) {
  await watch(`runs/${place.dataset.follow}/follow`, {}, place);
  location.reload();
}
