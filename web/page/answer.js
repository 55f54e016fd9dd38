"use strict";

// The side of the page that shows what the planner said.

// `phase` is working, answered, failed or idle.
function showStatus(phase, text) {
  byId("answer").dataset.phase = phase;
  byId("report").inert = phase === "working";
  byId("status").textContent = text;
  byId("stop").hidden = phase !== "working";
  byId("again").hidden = true;
  if (phase !== "answered") byId("downloads").replaceChildren();
  if (phase === "working") return showGlance("", text);
  byId("notice").replaceChildren();
  byId("report").replaceChildren();
  byId("glance").hidden = true;
}

// On a phone the report is below the form, so its verdict is repeated at the foot of the screen.
function showGlance(...parts) {
  byId("glance").replaceChildren(...parts);
  byId("glance").hidden = false;
}

function showNotice(title, lines, className = "problem") {
  const texts = lines.filter(Boolean).map((line) => element("p", {}, line));
  const body = element("div", {className}, ...texts);
  byId("notice").replaceChildren(
      element("section", {className: "card"}, element("h2", {}, title), body));
}

function showProblem({message, fix}, warnings = []) {
  showNotice("This needs a change", [message, fix && `Fix: ${fix}`, ...warnings]);
  showGlance(element("strong", {className: "answer bad"}, "Error"), element("span", {}, message));
}

function nextSteps(steps) {
  const buttons = steps.map((step) => button(step.label, () => takeStep(step)));
  return element("div", {className: "steps wide"}, "Try:", ...buttons);
}

function commandCard(line) {
  const copy = element("button", {className: "copy"}, "Copy");
  const head = element("div", {}, element("span", {}, "Command"), copy);
  const code = element("div", {className: "code"}, head, element("pre", {tabIndex: 0}, line));
  const title = element("h2", {}, "The same in a terminal");
  return element("section", {id: "command-line", className: "card wide"}, title, code);
}

function showReply(reply, seconds) {
  markFaulty(reply.faulty ?? []);
  if (reply.error) {
    showStatus("failed", "");
    return showProblem(reply.error, reply.warnings);
  }
  showStatus("answered", `Answered in ${seconds.toFixed(seconds < 1 ? 2 : 1)} s`);
  // The only markup that is made from a string. The planner has escaped all text in it.
  const report = byId("report");
  report.innerHTML = reply.report;
  report.querySelector("footer").before(commandCard(reply.command_line));
  if (reply.next_steps.length > 0)
    report.querySelector("header").after(nextSteps(reply.next_steps));
  const save = ({label, name, text}) => button(label, () => saveFile(name, text), "action saves");
  byId("downloads").replaceChildren(...reply.downloads.map(save));
  // The first is a time, and the last is the memory.
  const figures = [...report.querySelectorAll(".view:not([hidden]) .tile strong")];
  const ends = figures.length > 0 ? [figures[0], figures.at(-1)] : [];
  const summary = element("span", {}, ends.map((figure) => figure.textContent).join(" · "));
  showGlance(report.querySelector(".answer").cloneNode(true), summary);
}
