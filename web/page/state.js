"use strict";

// What the user has asked. plan, size and simulate describe one job, so they share their fields.
// check has its own, since each of them overrides the script.

const PASTED = "pasted-script";

const state = {
  forms: {},  // From the planner: the fields of each command.
  mostFileBytes: 0,
  command: "plan",
  job: new Map(),
  check: new Map(),
  files: new Map(),   // Names and bytes, as they were given.
  beside: new Set(),  // The names of those that no field holds, and that a script may read.
};

const values = () => (state.command === "check" ? state.check : state.job);
const fieldsOf = (command) => [...state.forms[command].common, ...state.forms[command].others];
const findField = (command, name) => fieldsOf(command).find((field) => field.name === name);

// In any of the commands that share the values in sight, so that none is left with both.
function rivalsOf(name) {
  const sharesValues = (command) => (command === "check") === (state.command === "check");
  const commands = Object.keys(state.forms).filter(sharesValues);
  return commands.flatMap((command) => findField(command, name)?.rivals ?? []);
}

function setValue(name, text) {
  if (text === "") return values().delete(name);
  for (const rival of rivalsOf(name)) values().delete(rival);
  values().set(name, text);
}

function setScript(text) {
  state.files.delete(values().get("file"));
  if (text !== "") state.files.set(PASTED, new TextEncoder().encode(text));
  setValue("file", text === "" ? "" : PASTED);
}

function removeFile(name) {
  state.files.delete(name);
  state.beside.delete(name);
  for (const given of [state.job, state.check]) {
    for (const [option, text] of given) {
      if (text === name) given.delete(option);
    }
  }
}

function renameFile(name, other) {
  if (other === "" || state.files.has(other)) return;
  state.files.set(other, state.files.get(name));
  state.beside.add(other);
  removeFile(name);
}

// Those of the files that are not the value of a field in `given`.
function keepBeside(names, given = {}) {
  for (const name of names) {
    if (!Object.values(given).includes(name)) state.beside.add(name);
  }
}

// Reads files that were chosen or dropped, and returns their names.
async function addFiles(files) {
  for (const {name, size} of files) {
    if (size <= state.mostFileBytes) continue;
    throw new Problem(
        `${name} is larger than the limit of ${state.mostFileBytes >> 20} MiB`,
        "check that it is the right file, or cut it to the part that matters");
  }
  for (const file of files) {
    const bytes = await file.arrayBuffer().catch(() => {
      throw new Problem(`${file.name} cannot be read`, "if it is a folder, drop the files in it");
    });
    state.files.set(file.name, new Uint8Array(bytes));
  }
  return files.map((file) => file.name);
}

const valuesIn = (example) => example.values.split(" ").map((pair) => pair.split("="));

function takeExample(example) {
  state.command = example.command;
  values().clear();
  for (const [name, text] of valuesIn(example)) setValue(name, text);
  if (!example.script) return;
  state.beside.clear();
  setScript(example.script);
}

// Fills what the command requires and the user has not said, so that it opens with an answer.
function fillRequired() {
  const {command} = state;
  if (command === "check") {
    if (state.job.has("device") && !values().has("device")) {
      setValue("device", state.job.get("device"));
    }
    return;
  }
  const example = EXAMPLES.find((one) => one.command === command) ?? EXAMPLES[0];
  for (const [name, text] of valuesIn(example)) {
    const {required, rivals} = findField(command, name);
    const isNeeded = required || rivals.some((rival) => findField(command, rival)?.required);
    const isOpen = ![name, ...rivals].some((said) => values().has(said));
    if (isNeeded && isOpen) setValue(name, text);
  }
}

// All that the command in sight reads, and no more: a link must not carry another command's script.
function currentQuestion() {
  const given = [...values()].filter(([name]) => findField(state.command, name));
  const read =
      [...given.map(([, text]) => text), ...(state.command === "check" ? state.beside : [])];
  const files = [...state.files].filter(([name]) => read.includes(name));
  return {command: state.command, values: Object.fromEntries(given), files: new Map(files)};
}

function takeQuestion(question) {
  const fix = "it may be from another release of Meshwright";
  if (!Object.hasOwn(state.forms, question.command)) {
    throw new Problem("the link asks for a command that this page does not have", fix);
  }
  const unknown = Object.keys(question.values).find((name) => !findField(question.command, name));
  if (unknown !== undefined) {
    const option = unknown.slice(0, 80);
    throw new Problem(`the link sets --${option}, which this page does not have`, fix);
  }
  // The other commands' fields must not be left naming files that are gone, or are now the link's.
  [...state.files.keys()].forEach(removeFile);
  state.command = question.command;
  values().clear();
  for (const [name, text] of Object.entries(question.values)) values().set(name, text);
  state.files = new Map(question.files);
  keepBeside([...state.files.keys()], question.values);
}
