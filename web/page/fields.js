"use strict";

// One field of the form, from the planner's description of an option.

// A text area is slow beyond this, and a log this long is not edited by hand.
const MOST_SHOWN_BYTES = 256 * 1024;

function edited(name, text) {
  setValue(name, text);
  questionChanged();
}

function textBox(field, tag = "input") {
  const box = element(tag, {placeholder: field.hint, autocomplete: "off", spellcheck: false});
  box.setAttribute("autocapitalize", "off");
  box.oninput = () => edited(field.name, box.value);
  return box;
}

function menu(field) {
  const choices = field.choices.map((choice) => new Option(choice, choice));
  const box = element("select", {}, new Option(field.hint || "default", ""), ...choices);
  box.onchange = () => edited(field.name, box.value);
  return box;
}

// `take` gets the names of the files, once they are read.
function fileButton(label, take, multiple = false) {
  const picker = element("input", {type: "file", hidden: true, multiple});
  picker.onchange = reportingProblems(async () => {
    const files = [...picker.files];
    picker.value = "";
    if (files.length === 0) return;
    take(await addFiles(files));
    showScript();
    questionChanged();
  });
  return element("span", {}, button(label, () => picker.click(), "link-button"), picker);
}

// Names are suggested while typing, and a menu lies unseen over the arrow to list them all.
function withChoices(box, field) {
  const options = () => field.choices.map((choice) => new Option(choice, choice));
  const suggestions = element("datalist", {id: `choices-${field.name}`}, ...options());
  box.setAttribute("list", suggestions.id);
  const all = element("select", {ariaLabel: `${field.label}: built-in names`}, ...options());
  all.onchange = () => edited(field.name, all.value);
  return element("div", {className: "combined"}, box, suggestions, all);
}

function controlOf(field) {
  if (field.control === "menu") return menu(field);
  if (field.control === "text" || field.control === "file") return textBox(field);
  const area = textBox(field, "textarea");
  area.rows = field.control === "script" ? 11 : 1;
  area.wrap = "off";
  if (field.control === "script") {
    area.oninput = () => {
      setScript(area.value);
      questionChanged();
    };
  }
  return area;
}

function makeField(field) {
  const control = Object.assign(controlOf(field), {id: `field-${field.name}`, name: field.name});
  const label = element("label", {htmlFor: control.id}, field.label);
  const head = element("div", {className: "head"}, label);
  if (field.control === "file" || field.control === "script") {
    head.append(fileButton("Open a file", ([name]) => setValue(field.name, name)));
  }
  const isCombined = field.control === "file" && field.choices.length > 0;
  const made = element("div", {className: `field ${field.control}`}, head);
  made.append(isCombined ? withChoices(control, field) : control);
  if (field.section) {
    made.append(element("small", {}, field.help));
  } else if (!isCombined) {
    made.title = `--${field.name}: ${field.help}`;
  }
  return made;
}

function showValue(field) {
  if (field.control === "script") return;
  const control = byId(`field-${field.name}`);
  const text = values().get(field.name) ?? "";
  // A link may spell a choice in another way, or hold one that the planner will refuse.
  if (field.control === "menu" && ![...control.options].some((one) => one.value === text)) {
    control.add(new Option(text, text));
  }
  if (control.value !== text) control.value = text;
  const all = control.parentElement.querySelector(".combined > select");
  if (all) all.value = text;
  control.classList.toggle("empty", text === "");
}

// Only to look at: the planner gets a file's own bytes until the text is edited.
function showScript() {
  const area = byId("field-file");
  if (!area) return;
  const name = values().get("file");
  const bytes = state.files.get(name) ?? new Uint8Array();
  const isLong = bytes.length > MOST_SHOWN_BYTES;
  area.placeholder = isLong ? `${name} is too long to show.` : findField("check", "file").hint;
  area.value = "";
  if (isLong || bytes.length === 0) return;
  const reader = new FileReader();
  reader.onload = () => {
    if (state.files.get(values().get("file")) === bytes) area.value = reader.result;
  };
  reader.readAsText(new Blob([bytes]));
}
