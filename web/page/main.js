"use strict";

// Ties the form, the planner and the answer together.

const TYPING_PAUSE_MS = 250;
let search = new AbortController();

function reportingProblems(action) {
  return async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      showProblem(error);
      byId("notice").scrollIntoView({block: "center"});
    }
  };
}

// Supersedes the search that is under way, if there is one.
async function run(pause = 0) {
  search.abort();
  const {signal} = (search = new AbortController());
  if (state.command === "check" && !values().has("file")) {
    showStatus("idle", "");
    markFaulty([]);
    const lines = [
      "Paste a launch script, a YAML config or a Megatron log, or drop its file on this page.",
      "You get what would be refused, whether it fits, how fast it runs, and the cheapest fixes.",
    ];
    return showNotice("Check a job before you launch it", lines, "");
  }
  showStatus("working", state.command === "simulate" ? "Simulating…" : "Searching…");
  await new Promise((resume) => setTimeout(resume, pause));
  const started = performance.now();
  const {files, ...question} = currentQuestion();
  const reply = await ask({task: "answer", ...question}, files, signal);
  if (reply && !signal.aborted) showReply(reply, (performance.now() - started) / 1000);
}

// The question outlives a reload in the tab's history, and enters the address only as a link.
function remember() {
  try {
    history.replaceState(currentQuestion(), "", location.href.split("#")[0]);
  } catch {
    // Browsers limit how large and how often. Only a reload would show the loss.
  }
}

function questionChanged() {
  updateForm();
  remember();
  run(TYPING_PAUSE_MS);
}

function questionReplaced() {
  if (byId("answer").getBoundingClientRect().top < 0) byId("answer").scrollIntoView();
  buildForm();
  remember();
  run();
}

function takeStep({command, values: given}) {
  state.command = command;
  for (const [name, text] of Object.entries(given)) setValue(name, text);
  fillRequired();
  questionReplaced();
}

async function takeDropped(files) {
  const dropped = await addFiles(files);
  const question = {task: "place", command: state.command, script: values().get("file"), dropped};
  const reply = await ask(question, state.files);
  if (reply.error) throw new Problem(reply.error.message, reply.error.fix);
  if (reply.command === "check") keepBeside(dropped, reply.values);
  takeStep(reply);
}

async function share() {
  const question = currentQuestion();
  const link = `${location.href.split("#")[0]}#${await packLink(question)}`;
  history.replaceState(null, "", link);
  const isCopied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
  const holds = question.files.size > 0 ? " It holds your script or files in full." : "";
  byId("status").textContent = (isCopied ? "Link copied." : "The address is now the link.") + holds;
}

async function openAddress() {
  try {
    if (location.hash.length > 1) {
      takeQuestion(await unpackLink(location.hash.slice(1)));
    } else if (history.state) {
      takeQuestion(history.state);
    }
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    // An answer to some other question could pass for the link's.
    search.abort();
    buildForm();
    showStatus("failed", "");
    return showProblem(error);
  }
  buildForm();
  run();
}

function listenForDrops() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.ondragenter = document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    byId("drop").hidden = false;
  };
  document.ondragleave = ({relatedTarget}) => (byId("drop").hidden ||= !relatedTarget);
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    byId("drop").hidden = true;
    reportingProblems(takeDropped)([...event.dataTransfer.files]);
  };
}

function listen() {
  for (const tab of byId("commands").children) {
    tab.onclick = () => takeStep({command: tab.value, values: {}});
  }
  byId("examples").append(...EXAMPLES.map((example) => button(example.title, () => {
                                            takeExample(example);
                                            questionReplaced();
                                          }, "link-button")));
  byId("filter").oninput = filterOptions;
  byId("share").onclick = reportingProblems(share);
  byId("share").hidden = false;
  byId("again").onclick = () => run();
  byId("stop").onclick = () => {
    search.abort();
    showStatus("idle", "Stopped.");
    byId("again").hidden = false;
  };
  byId("glance").onclick = () => byId("answer").scrollIntoView({behavior: "smooth"});
  const watch = ([{isIntersecting}]) => byId("glance").classList.toggle("away", isIntersecting);
  new IntersectionObserver(watch, {rootMargin: "0px 0px -35% 0px"}).observe(byId("answer"));
  window.onhashchange = openAddress;
  listenForDrops();
}

async function start() {
  const fix =
      "reload the page, in a recent Chrome, Edge, Firefox or Safari, with WebAssembly switched on";
  const reply = await ask({task: "describe"}).catch(({message}) => {
    return {error: {message: `the planner did not start: ${message}`, fix}};
  });
  if (reply.error) {
    showStatus("failed", "");
    return showProblem(reply.error);
  }
  Object.assign(state, {forms: reply.forms, mostFileBytes: reply.file_bytes});
  takeExample(EXAMPLES[0]);
  listen();
  await openAddress();
}

start();
