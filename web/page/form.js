"use strict";

// The panel that holds the question.

function buildForm() {
  for (const tab of byId("commands").children) {
    tab.setAttribute("aria-current", tab.value === state.command);
    if (tab.value === state.command) byId("about").textContent = tab.dataset.about;
  }
  const {common, others} = state.forms[state.command];
  byId("common").replaceChildren(...common.map(makeField));
  const sections = new Map();
  for (const field of others) {
    if (!sections.has(field.section)) {
      sections.set(field.section, element("section", {}, element("h3", {}, field.section)));
    }
    sections.get(field.section).append(makeField(field));
  }
  byId("others").replaceChildren(...sections.values());
  filterOptions();
  showScript();
  updateForm();
}

function updateForm() {
  fieldsOf(state.command).forEach(showValue);
  const changed = state.forms[state.command].others.filter(({name}) => values().has(name));
  byId("changed").textContent = changed.map(({label}) => label).join(" ");
  listFiles();
}

function filterOptions() {
  const words = byId("filter").value.toLowerCase().replaceAll("_", "-").split(/\s+/);
  for (const section of byId("others").children) {
    const fields = [...section.querySelectorAll(".field")];
    for (const field of fields) {
      const text = field.textContent.toLowerCase().replaceAll("_", "-");
      field.hidden = !words.every((word) => text.includes(word));
    }
    section.hidden = fields.every((field) => field.hidden);
  }
}

// A file beside a script can be renamed to the path by which the script knows it.
function fileRow(name) {
  const readOnly = [...values().values()].includes(name);
  const path = element("input", {value: name, readOnly, ariaLabel: "The file's path"});
  path.onchange = () => {
    renameFile(name, path.value.trim());
    questionChanged();
  };
  const remove = button("Remove", () => {
    removeFile(name);
    showScript();
    questionChanged();
  }, "link-button");
  return element("div", {className: "file-row"}, path, remove);
}

function listFiles() {
  const rows = [...currentQuestion().files.keys()].filter((name) => name !== PASTED).map(fileRow);
  if (state.command === "check") {
    rows.push(fileButton("Add files that the script reads", keepBeside, true));
  }
  byId("files").replaceChildren(...rows);
}

function markFaulty(names) {
  for (const {name} of fieldsOf(state.command)) {
    byId(`field-${name}`).setAttribute("aria-invalid", names.includes(name));
  }
}
