// This keeps the results in step with the editor. Results that could not be brought up to date are marked as old.

import { call, KeyError, UnavailableError } from "./api.js";
import { $, counted } from "./dom.js";
import * as editor from "./editor.js";
import { clearReplay, replay } from "./replay.js";
import { MAX_SHOWN, showTokens, wholeCharacters } from "./tokens.js";

const TYPING_PAUSE = 300;
const RETRY_PAUSE = 1500;

let model = null;
let timer;
let updating = new AbortController();
let replaying = null;

async function describeModel(signal) {
  const info = await call("info", undefined, signal);
  $("model").textContent = info.model ?? "";
  const kind = { bpe: "BPE", wordpiece: "WordPiece", unigram: "Unigram" }[info.kind];
  $("model-facts").textContent = `${kind}, ${counted(info.vocab_size, "token")}`;
  document.title = [info.model, "streamtok playground"].filter(Boolean).join(" · ");
  editor.suggestMessages(info.eos_token);
  const [special, added] = [new Set(info.special_token_ids), new Set(info.added_token_ids)];
  // Markers such as <think> are often added without being flagged special. So are plain words, which control nothing.
  const isControl = ({ id, piece }) => special.has(id) || (added.has(id) && /^[<[]/.test(piece));
  return { isControl, hasTemplate: info.has_chat_template };
}

/** All the ids of what the editor holds, the tokens to show, and the text that they stand for. */
async function tokenize(signal) {
  const { isControl, hasTemplate } = (model ??= await describeModel(signal));
  if (editor.isChat() && !hasTemplate) throw new Error("This model has no chat template, so it takes only text.");
  const body = editor.body();
  const { tokens: ids } = await call("tokenize", body, signal);
  const { tokens } = await call("tokenize", { content: ids.slice(0, MAX_SHOWN + 1), with_pieces: true }, signal);
  const text = body.content ?? (await call("detokenize", { tokens: ids }, signal)).prompt;
  return { ids, text, tokens: wholeCharacters(tokens).map((token) => ({ ...token, isControl: isControl(token) })) };
}

function showCounts({ ids, text }) {
  const bytes = new Blob([text]).size;
  $("count").textContent = ids.length.toLocaleString();
  $("characters").textContent = [...text].length.toLocaleString();
  $("bytes").textContent = bytes.toLocaleString();
  $("ratio").textContent = ids.length ? (bytes / ids.length).toFixed(2) : "0";
}

/** The results are "current", "pending" or "stale". */
function setState(state) {
  document.body.dataset.state = state;
  $("stale").hidden = state !== "stale" || !$("tokens").children.length;
  $("copy").disabled = state !== "current";
}

function report(error) {
  const isUnavailable = error instanceof UnavailableError;
  $("unlock").hidden = !(error instanceof KeyError);
  $("error").textContent = isUnavailable ? `${error.message} The page will catch up when it is back.` : error?.message;
  $("error").hidden = !error?.message;
  if (isUnavailable) waitForServer();
}

/** Ask for its health, so that a long text is not posted over and over. It may come back with another model. */
function waitForServer() {
  model = null;
  clearTimeout(timer);
  const retry = (error) => (error instanceof UnavailableError ? waitForServer() : update());
  timer = setTimeout(() => call("health").then(update, retry), RETRY_PAUSE);
}

function interrupt() {
  clearTimeout(timer);
  updating.abort();
  updating = new AbortController();
  if (document.body.dataset.state !== "stale") setState("pending");
}

async function update() {
  interrupt();
  const { signal } = updating;
  try {
    const result = await tokenize(signal);
    signal.throwIfAborted();
    showCounts(result);
    showTokens(result.tokens, result.ids);
    setState("current");
    report(null);
    return result;
  } catch (error) {
    if (signal.aborted) return;
    setState("stale");
    report(error);
  }
}

$("editor").oninput = ({ target }) => {
  if (!replaying) clearReplay();
  interrupt();
  timer = setTimeout(update, target.matches("textarea") ? TYPING_PAUSE : 0);
};
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  update();
};
$("replay").onclick = async () => {
  if (replaying) return replaying.abort();
  replaying = new AbortController();
  $("replay").textContent = "Cancel";
  try {
    const result = await update();
    if (result) await replay(result.tokens.map(({ id }) => id), result.ids.length, replaying.signal);
  } catch (error) {
    if (!replaying.signal.aborted) report(error);
  }
  replaying = null;
  $("replay").textContent = "Replay";
};
addEventListener("pageshow", update);
