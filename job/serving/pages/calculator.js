// Sends the form after each change, and shows the newest answer. An older one never stays beside newer values.
const form = document.querySelector("form"), answer = document.getElementById("answer");
let asked = 0;

async function update() {
  const own = ++asked;
  answer.classList.add("stale");
  let found;
  try {
    const body = JSON.stringify(Object.fromEntries(new FormData(form)));
    found = await (await fetch("answer", {method: "POST", body})).json();
  } catch {
    found = {error: "The calculator does not answer. Is hct-job serve still running?"};
  }
  if (own !== asked) return;
  if (found.error) answer.textContent = found.error;
  else answer.innerHTML = found.html;
  for (const message of form.querySelectorAll(".error")) {
    const name = message.id.replace("-error", "");
    message.textContent = found.errors?.[name] ?? "";
    form.elements[name].setAttribute("aria-invalid", Boolean(message.textContent));
  }
  answer.classList.remove("stale");
}

// A field of the second scenario follows the first until it is changed itself.
form.addEventListener("input", ({target}) => {
  if (/^b\d+$/.test(target.name)) target.dataset.own = "yes";
  const twin = /^a\d+$/.test(target.name) && form.elements["b" + target.name.slice(1)];
  if (twin && !twin.dataset.own) twin.value = target.value;
  update();
});
form.addEventListener("submit", event => event.preventDefault());
update();
