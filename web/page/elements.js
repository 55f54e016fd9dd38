"use strict";

const byId = (id) => document.getElementById(id);

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function button(label, onclick, className = "action") {
  return element("button", {className, onclick}, label);
}

// Input that cannot be used, in the planner's form: what is wrong, and the way out.
class Problem extends Error {
  constructor(message, fix) {
    super(message);
    this.fix = fix;
  }
}
