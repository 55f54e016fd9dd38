"use strict";

// A key is "topic:choice" or "topic:choice.part".
const within = (key, whole) => key === whole || key.startsWith(whole + ".");

function pick(key) {
  const topic = key.slice(0, key.indexOf(":") + 1);
  for (const view of document.querySelectorAll(`[data-view^="${topic}"]`)) {
    const own = view.dataset.view;
    view.toggleAttribute("hidden", !within(key, own) && !within(own, key));
  }
  for (const picker of document.querySelectorAll(`[data-pick^="${topic}"]`)) {
    picker.setAttribute("aria-current", within(key, picker.dataset.pick));
  }
}

async function copy(button) {
  const code = button.closest(".code").querySelector("pre");
  let copied = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // A page served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(code);
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function saveFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], {type: "application/octet-stream"}));
  Object.assign(document.createElement("a"), {href, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

document.addEventListener("click", ({target}) => {
  const picker = target.closest("[data-pick]");
  if (picker) {
    // A second click on a part goes back to the whole.
    const key = picker.dataset.pick;
    pick(picker.getAttribute("aria-current") === "true" ? key.split(".")[0] : key);
  } else if (target.matches(".copy")) {
    copy(target);
  } else if (target.matches(".save")) {
    saveFile(target.value, target.closest(".code").querySelector("pre").textContent + "\n");
  }
});
