// Sends the form after each change, and shows the newest answer. An older one never stays beside newer values.
const form = document.querySelector("form");
const result = document.getElementById("result");
const answer = document.getElementById("answer");
const drivers = document.getElementById("drivers");
let changes = 0;
let isAsking = false;

async function ask(path) {
  try {
    const body = JSON.stringify(Object.fromEntries(new FormData(form)));
    return await (await fetch(path, {method: "POST", body})).json();
  } catch {
    return {error: "The calculator does not answer. Check that it is still running, and reload the page."};
  }
}

function notice(className, text) {
  return Object.assign(document.createElement("p"), {className, textContent: text});
}

function show({error, html, errors = {}, changed = []}) {
  if (error) answer.replaceChildren(notice("brief refused", error), notice("notice refused", error));
  else answer.innerHTML = html;
  for (const message of form.querySelectorAll(".error")) {
    const field = document.getElementById(message.id.replace(/-error$/, ""));
    message.textContent = errors[field.name] ?? "";
    field.setAttribute("aria-invalid", field.name in errors);
    field.classList.toggle("changed", changed.includes(field.name));
    if (field.name in errors) field.closest("details")?.setAttribute("open", "");
  }
  answer.classList.remove("stale");
}

// On a phone the answer stands above the form, which must not move under the finger when the answer grows.
function keepFormInPlace(changeResult) {
  const {top} = form.getBoundingClientRect();
  const isFormInUse = scrollY > 0 && top < innerHeight / 2;
  changeResult();
  if (isFormInUse) scrollBy(0, form.getBoundingClientRect().top - top);
}

// One request is under way at a time, so that fast typing builds no queue.
async function update() {
  changes++;
  answer.classList.add("stale");
  keepFormInPlace(() => drivers.replaceChildren());
  if (isAsking) return;
  result.ariaBusy = isAsking = true;
  for (let answered; answered !== changes; ) {
    answered = changes;
    const reply = await ask("answer");
    if (answered !== changes) continue;
    keepFormInPlace(() => show(reply));
    if (!form.elements.explain.checked || answer.querySelector(".refused")) continue;
    const {html = ""} = await ask("drivers");
    if (answered === changes) keepFormInPlace(() => drivers.innerHTML = html);
  }
  result.ariaBusy = isAsking = false;
}

function newPatient() {
  form.reset();
  update();
}

form.addEventListener("input", ({target}) => {
  if (target.name === "compare") for (const field of form.querySelectorAll(".second [name]")) field.value = "";
  // The day of an event is hidden unless the event has come, and what is hidden must not count.
  if (target.matches(".event select") && target.value !== "yes") target.parentElement.querySelector("input").value = "";
  update();
});
form.addEventListener("click", ({target}) => {
  if (!target.matches(".clearable button")) return;
  const field = target.previousElementSibling;
  field.value = field.value === target.value ? "" : target.value;
  update();
});
form.addEventListener("submit", event => event.preventDefault());
document.getElementById("new").addEventListener("click", newPatient);
document.getElementById("print").addEventListener("click", () => print());
addEventListener("beforeprint", () => {
  document.getElementById("printed").textContent = `Printed on ${new Date().toLocaleDateString("en-GB", {dateStyle: "long"})}`;
});
// The model may have changed while the tab was away.
document.addEventListener("visibilitychange", () => document.hidden || update());
newPatient();
