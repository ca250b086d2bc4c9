// The tokens are drawn here. They are one list for the keyboard, and a tap, a click or an arrow key picks one of them.

import { $, element, pause } from "./dom.js";

export const MAX_SHOWN = 5000;
const COLOURS = 5;
const HINT = "Tap a token, or use the arrow keys, to see its id.";

let shown = [];
let allIds = [];
let picked = -1;

const bytesOf = (piece) => (typeof piece === "string" ? [...new TextEncoder().encode(piece)] : piece);
const hex = (piece) => bytesOf(piece).map((byte) => byte.toString(16).toUpperCase().padStart(2, "0")).join(" ");

/** At most `MAX_SHOWN` of the tokens, which end on a whole character. */
export function wholeCharacters(tokens) {
  const continuesCharacter = (token) => token && (bytesOf(token.piece)[0] & 0xc0) === 0x80;
  let end = Math.min(tokens.length, MAX_SHOWN);
  while (end > 0 && continuesCharacter(tokens[end])) end--;
  return tokens.slice(0, end);
}

function chip({ id, piece, isControl }, index) {
  const isText = typeof piece === "string";
  const kind = $("show-ids").checked ? "id" : isText ? "text" : "bytes";
  const textContent = kind === "id" ? id : isText ? piece.replaceAll("\n", "↵\n") : hex(piece);
  const className = `token ${kind} ${isControl ? "control" : `c${index % COLOURS}`}`;
  const span = element("span", { id: `token-${index}`, role: "option", className, textContent, title: `id ${id}` });
  if (kind !== "text" || isControl) span.dir = "ltr"; // So that it does not set the direction of the text around it.
  return span;
}

function pick(index) {
  $("tokens").children[picked]?.removeAttribute("aria-selected");
  picked = index;
  const span = $("tokens").children[index];
  $("tokens").setAttribute("aria-activedescendant", span?.id ?? "");
  if (!span) return $("detail").replaceChildren(HINT);
  const { id, piece, isControl } = shown[index];
  const what = typeof piece === "string" ? JSON.stringify(piece) : "part of a character";
  const facts = [element("strong", { textContent: `id ${id}` }), element("bdi", { textContent: what })];
  $("detail").replaceChildren(...facts, element("span", { textContent: isControl ? "control token" : hex(piece) }));
  span.setAttribute("aria-selected", "true");
  for (const part of [$("detail"), span]) part.scrollIntoView({ block: "nearest" });
}

function draw() {
  $("tokens").replaceChildren(...shown.map(chip));
  pick(-1);
}

/** Show `tokens`, which are the first of `ids`. */
export function showTokens(tokens, ids) {
  [shown, allIds] = [tokens, ids];
  const notes = [
    tokens.length < ids.length && `The first ${tokens.length.toLocaleString()} are shown; the counts cover them all.`,
    tokens.some(({ isControl }) => isControl) && "Control tokens are in black and white.",
    tokens.some(({ piece }) => typeof piece !== "string") && "A dashed token shows the bytes of part of a character.",
  ];
  $("legend").textContent = notes.filter(Boolean).join(" ");
  draw();
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page on plain HTTP has no clipboard, but may still answer a command to copy.
  const answer = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", answer, { once: true });
  if (!document.execCommand("copy")) throw new Error("The browser did not copy.");
}

$("tokens").onclick = ({ target }) => {
  if (target.matches(".token")) pick([...$("tokens").children].indexOf(target));
};
$("tokens").onfocus = () => {
  if (picked < 0 && $("tokens").matches(":focus-visible")) pick(0);
};
$("tokens").onkeydown = (event) => {
  const right = $("tokens").matches(":dir(rtl)") ? -1 : 1;
  const steps = { ArrowRight: right, ArrowLeft: -right, ArrowDown: 10, ArrowUp: -10, Home: -Infinity, End: Infinity };
  if (!(event.key in steps) || event.altKey || event.metaKey) return;
  event.preventDefault();
  pick(Math.max(0, Math.min(picked + steps[event.key], shown.length - 1)));
};
$("show-ids").onchange = draw;
$("copy").onclick = async () => {
  $("copy").textContent = await copy(`[${allIds.join(", ")}]`).then(() => "Copied", () => "Not copied");
  await pause(2000);
  $("copy").textContent = "Copy ids";
};
