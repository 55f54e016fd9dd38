"use strict";

// A question as the part of a link after "#", which a browser sends to no server. It is JSON in
// gzip, whose checksum shows when a link was cut short or mistyped.

const LINK_VERSION = "v1.";
const MOST_LINK_CHARACTERS = 64 * 1024;
const MOST_UNPACKED_BYTES = 1024 * 1024;

function fromBase64(text) {
  const letters = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; ++at) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

function toBase64(bytes) {
  const text = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

// Throws `tooLarge` as soon as more than `most` bytes have come out.
async function convert(input, converter, most, tooLarge) {
  const reader = new Blob([input]).stream().pipeThrough(converter).getReader();
  const chunks = [];
  for (let size = 0, next; !(next = await reader.read()).done;) {
    if ((size += next.value.length) > most) throw tooLarge;
    chunks.push(next.value);
  }
  return new Blob(chunks);
}

async function packLink({command, values, files}) {
  const tooLarge = new Problem(
      "the files of this question are too large for a link, which holds 64 KiB once compressed",
      "cut them down, or download the report and send that");
  const fileBytes = [...files.values()].reduce((sum, bytes) => sum + bytes.length, 0);
  if (fileBytes > MOST_UNPACKED_BYTES) throw tooLarge;
  const texts = [...files].map(([name, bytes]) => [name, toBase64(bytes)]);
  const json = new Blob([JSON.stringify({command, values, files: texts})]);
  if (json.size > MOST_UNPACKED_BYTES) throw tooLarge;
  const most = (MOST_LINK_CHARACTERS - LINK_VERSION.length) * 3 / 4 - 1;
  const packed = await convert(json, new CompressionStream("gzip"), most, tooLarge);
  return LINK_VERSION + toBase64(new Uint8Array(await packed.arrayBuffer()));
}

async function unpackLink(text) {
  const tooLarge = new Problem(
      "the link is larger than the limit of 64 KiB, or of 1 MiB once unpacked",
      "ask for its files, and drop them on this page");
  if (text.length > MOST_LINK_CHARACTERS) throw tooLarge;
  try {
    if (!text.startsWith(LINK_VERSION)) throw new SyntaxError();
    const packed = fromBase64(text.slice(LINK_VERSION.length));
    const unzip = new DecompressionStream("gzip");
    const json = await convert(packed, unzip, MOST_UNPACKED_BYTES, tooLarge);
    const {command, values, files} = JSON.parse(await json.text());
    const texts = [command, ...Object.values(values), ...files.flatMap(([name, of]) => [name, of])];
    if (texts.some((one) => typeof one !== "string")) throw new SyntaxError();
    return {command, values, files: new Map(files.map(([name, of]) => [name, fromBase64(of)]))};
  } catch (error) {
    if (error === tooLarge) throw error;
    throw new Problem(
        "the link is damaged, or was cut short",
        "copy all of it again, since mail and chat programs often break long links");
  }
}
