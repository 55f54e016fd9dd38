"use strict";

// The body of a worker, which answers one question. planner.js makes its source from this text, so
// it can use nothing of the page but startEngine.
function serveQuestion() {
  onmessage = ({data: {code, question, contents}}) => {
    const fail = (error) => postMessage({crash: String(error)});
    const engine = {
      instantiateWasm(imports, receive) {
        WebAssembly.instantiate(code, imports).then((made) => receive(made, code)).catch(fail);
        return {};
      },
      onRuntimeInitialized() {
        try {
          engine.FS.mkdir("/given");
          engine.FS.writeFile("/given/question", JSON.stringify(question));
          contents.forEach((bytes, index) => engine.FS.writeFile(`/given/${index}`, bytes));
          postMessage(JSON.parse(engine.ccall("meshwright_reply", "string")));
        } catch (error) {
          fail(error);
        }
      },
    };
    startEngine(engine);
  };
}
