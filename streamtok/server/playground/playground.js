// Addresses are relative, so that the page works wherever the app is mounted. Text enters the page only as text nodes.

const MAX_SHOWN = 5000;
const COLOURS = 5;
const $ = (id) => document.getElementById(id);

let tokens = [];
let tokenizing = new AbortController();
let replaying = null;

async function post(route, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if ($("key").value) headers.Authorization = `Bearer ${$("key").value}`;
  const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body), signal });
  $("unlock").hidden = response.status !== 401;
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  $("error").hidden = true;
  return reply;
}

function report(error) {
  if (error.name === "AbortError") return;
  $("error").textContent = error.message;
  $("error").hidden = !$("unlock").hidden && !$("key").value;
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function chip({ id, piece }, index) {
  const isText = typeof piece === "string";
  const hex = (byte) => byte.toString(16).toUpperCase().padStart(2, "0");
  const label = isText ? piece.replaceAll("\n", "↵\n") : piece.map(hex).join(" ");
  const [kind, textContent] = $("show-ids").checked ? ["id", id] : [isText ? "text" : "bytes", label];
  const title = `id ${id}: ${isText ? JSON.stringify(piece) : label}`;
  return element("span", { className: `token ${kind} c${index % COLOURS}`, textContent, title });
}

function showTokens() {
  $("tokens").replaceChildren(...tokens.slice(0, MAX_SHOWN).map(chip));
  $("legend").textContent =
    tokens.length > MAX_SHOWN
      ? `The first ${MAX_SHOWN.toLocaleString()} tokens are shown and replayed; the counts cover them all.`
      : "A dashed token holds only part of a character, and shows its bytes. Point at a token for its id.";
}

async function tokenize() {
  tokenizing.abort();
  tokenizing = new AbortController();
  const content = $("text").value;
  const request = { content, add_special: $("special").checked, with_pieces: true };
  ({ tokens } = await post("tokenize", request, tokenizing.signal));
  const bytes = new Blob([content]).size;
  $("count").textContent = tokens.length.toLocaleString();
  $("characters").textContent = [...content].length.toLocaleString();
  $("bytes").textContent = bytes.toLocaleString();
  $("ratio").textContent = tokens.length ? (bytes / tokens.length).toFixed(2) : "0";
  showTokens();
}

function append(output, text) {
  const nodes = text.split(/(\uFFFD)/).map((part) => (part === "\uFFFD" ? element("mark", { textContent: part }) : part));
  output.append(...nodes.filter(Boolean));
  output.scrollTop = output.scrollHeight;
}

function judge(name, ending = "") {
  const broken = $(name).querySelectorAll("mark").length;
  $(`${name}-verdict`).textContent = `${broken || "no"} replacement character${broken === 1 ? "" : "s"}${ending}`;
  $(`${name}-verdict`).classList.toggle("good", !broken);
}

function openStream(run) {
  const socket = new WebSocket(new URL("stream", location.href).href.replace(/^http/, "ws"));
  run.signal.onabort = () => socket.close();
  socket.onclose = () => run.abort();
  socket.onmessage = ({ data }) => {
    const delta = JSON.parse(data);
    if (delta.error) return report(delta.error);
    append($("streamed"), delta.text);
    judge("streamed", delta.finish_reason === "stop" ? `, stopped at ${JSON.stringify(delta.matched_stop)}` : "");
  };
  return new Promise((resolve, reject) => {
    socket.onopen = () => resolve(socket);
    socket.onerror = () => reject(new Error("The stream could not be opened."));
  });
}

async function replay(run) {
  await tokenize();
  const ids = tokens.slice(0, MAX_SHOWN).map(({ id }) => id);
  const { prompts: alone } = await post("detokenize/batch", { tokens: ids.map((id) => [id]) }, run.signal);
  for (const id of ["streamed", "naive", "streamed-verdict", "naive-verdict"]) $(id).replaceChildren();
  const socket = await openStream(run);
  const closed = new Promise((resolve) => socket.addEventListener("close", resolve));
  socket.send(JSON.stringify({ stop: $("stop").value || null, api_key: $("key").value }));
  for (const [index, id] of ids.entries()) {
    if (socket.readyState !== WebSocket.OPEN) break;
    socket.send(JSON.stringify(id));
    append($("naive"), alone[index]);
    judge("naive");
    $("progress").value = (index + 1) / ids.length;
    await new Promise((resolve) => setTimeout(resolve, 1000 / $("speed").value));
  }
  if (socket.readyState === WebSocket.OPEN) socket.send("null");
  await closed;
}

$("replay").onclick = async () => {
  if (replaying) return replaying.abort();
  replaying = new AbortController();
  $("replay").textContent = "Cancel";
  await replay(replaying).catch(report);
  replaying = null;
  $("replay").textContent = "Replay";
};

const refresh = () => tokenize().catch(report);
$("text").oninput = $("special").onchange = refresh;
$("show-ids").onchange = showTokens;
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  refresh();
};
refresh();
