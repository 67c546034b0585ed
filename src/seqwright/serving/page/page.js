// The page builds its form from what `/v1/models` says of a model. Whatever users or models write goes in as text.
const MOST_ANSWERS = 20;
const MOST_ROWS = 500;
const MOST_CLASSES = 10;
const $ = (id) => document.getElementById(id);

let models = [];
let stopRecording = null;
const chosen = () => models[$("model").selectedIndex];

function element(name, attributes = {}, ...children) {
  const isDrawn = ["svg", "polyline", "polygon"].includes(name);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

async function call(path, content) {
  const headers = $("key").value ? { Authorization: `Bearer ${$("key").value}` } : {};
  try {
    const response = await fetch(path, content ? { method: "POST", headers, body: JSON.stringify(content) } : { headers });
    return { status: response.status, ...(await response.json()) };
  } catch {
    return { error: fault("the server does not answer", "check that it still runs") };
  }
}

const fault = (message, help) => ({ severity: "error", code: "bad-request", message, help });

// Findings, as the terminal shows them

function showFindings(findings, table = "") {
  const distinct = new Map(findings.filter(Boolean).map((each) => [JSON.stringify(each), each]));
  $("findings").replaceChildren(...[...distinct.values()].slice(0, MOST_ANSWERS).map((each) => {
    const { severity = "error", code, message, file, line, help } = each;
    const excerpt = file === "table" && line && table.split(/\r\n?|\n/)[line - 1];
    return element(
      "pre", {}, element("b", { class: severity }, `${severity}[${code}]`), ": ", element("b", {}, message),
      element("span", { class: "place" }, file ? `\n  --> ${file}${line ? `:${line}` : ""}` : ""),
      excerpt ? `\n${line} | ${excerpt.slice(0, 160)}` : "",
      ...(help ? ["\n", element("b", { class: "help" }, "help"), `: ${help}`] : []),
    );
  }));
}

// Answers

const shown = (value) => (typeof value === "number" ? String(Number(value.toPrecision(6))) : [value ?? ""].flat().join(", "));

function table(names, rows) {
  const line = (cells, name) => element("tr", {}, ...cells.map((cell) => element(name, {}, cell instanceof Node ? cell : shown(cell))));
  const body = element("table", {}, line(names, "th"), ...rows.slice(0, MOST_ROWS).map((cells) => line(cells, "td")));
  const rest = rows.length > MOST_ROWS ? [element("small", {}, `and ${rows.length - MOST_ROWS} more rows`)] : [];
  return element("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Table" }, body, ...rest);
}

function chart(name, past, ahead, [low, high], band) {
  const all = [...past, ...ahead, ...low, ...high].filter(Number.isFinite);
  const [least, most] = [all.reduce((a, b) => Math.min(a, b)), all.reduce((a, b) => Math.max(a, b))];
  const x = (step) => (2 + (96 * step) / Math.max(past.length + ahead.length - 1, 1)).toFixed(2);
  const y = (value) => (95 - (90 * (value - least)) / (most - least || 1)).toFixed(2);
  const points = (values, first) => values.flatMap((value, step) => (value === null ? [] : `${x(first + step)},${y(value)}`));
  const onward = (values) => [...points(past.slice(-1), past.length - 1), ...points(values, past.length)];
  const caption = `${name}, from ${shown(least)} to ${shown(most)}${past.length ? `: the history and the forecast${band}` : ""}`;
  return element("figure", {}, element(
    "svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption },
    ...(band ? [element("polygon", { class: "band", points: [...onward(low), ...onward(high).reverse()].join(" ") })] : []),
    element("polyline", { class: "history", points: points(past, 0).join(" ") }),
    element("polyline", { class: "forecast", points: onward(ahead).join(" ") }),
  ), element("figcaption", {}, caption));
}

function numbers({ value, times, quantiles = {}, history = [] }, columns) {
  const rows = Array.isArray(value[0]) ? value : [value];
  const levels = Object.keys(quantiles).sort((a, b) => a - b);
  const column = (matrix = [], index) => matrix.map((row) => row[index]);
  const charts = columns.slice(0, rows.length > 1 || history.length ? 4 : 0).map((name, index) => {
    const edges = [levels[0], levels.at(-1)].map((level) => column(quantiles[level], index));
    const band = levels.length > 1 ? `, with its band between the quantiles ${levels[0]} and ${levels.at(-1)}` : "";
    return chart(name, column(history, index).slice(-Math.max(6 * rows.length, 30)), column(rows, index), edges, band);
  });
  const names = [...columns, ...levels.flatMap((level) => columns.map((name) => `${name}_q${level}`))];
  const cells = rows.map((row, step) => [times?.[step] ?? step, ...row, ...levels.flatMap((level) => quantiles[level][step])]);
  return [...charts, table([times ? "time" : "step", ...names], cells)];
}

function classes({ value, times, probabilities }, perStep) {
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  if (perStep) {
    const sureness = (own, step) => [own].flat().map((name) => percent(probabilities[name][step]));
    return [table([times ? "time" : "step", "class", "probability"], value.map((own, step) => [times?.[step] ?? step, own, sureness(own, step)]))];
  }
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES);
  const rows = ranked.map(([name, share]) => [name, percent(share), element("meter", { value: share, "aria-label": name })]);
  return [element("p", { class: "text" }, shown(value)), table(["class", "probability", ""], rows)];
}

function text({ value, words = [] }) {
  const timed = words.map(({ word, start, end }) => element("li", {}, word, element("small", {}, `${start.toFixed(2)}–${end.toFixed(2)}`)));
  return [element("p", { class: "text", dir: "auto" }, value || "(no words)"), element("ol", { class: "words" }, ...timed)];
}

function showAnswers(predictions) {
  const { output } = chosen();
  const sound = predictions.filter((each) => each.value !== null);
  const nodes = sound.slice(0, MOST_ANSWERS).flatMap((each) => [
    ...(predictions.length > 1 ? [element("h2", {}, [each.id, ...(each.times?.length === 1 ? each.times : [])].join(", "))] : []),
    ...(each.probabilities ? classes(each, output.per_step) : typeof each.value === "string" ? text(each) : numbers(each, output.columns)),
  ]);
  if (sound.length > MOST_ANSWERS) nodes.push(element("p", {}, `and ${sound.length - MOST_ANSWERS} more answers`));
  $("answers").replaceChildren(...nodes);
}

// Asking

const takesOneTable = (model) => Object.values(model.inputs).every((input) => input.type === "series");
const options = ({ id, output }) => ({ model: id, words: output.words, probabilities: output.probabilities });

function field(name, input, data) {
  const file = (label, accept) => element("label", {}, label, element("input", { type: "file", accept }));
  if (input.type === "audio") return [file(`${name}: choose or drop a recording`, "audio/*,video/*")];
  if (input.type !== "series") return [element("label", {}, name, element("textarea", { rows: 4, dir: "auto" }))];
  const placeholder = [...data.group_by, ...data.time, ...input.columns].join(",");
  const area = element("textarea", { class: "table", rows: 8, spellcheck: false, placeholder });
  return [element("label", {}, `${name}: paste a table`, area), file("or choose or drop a CSV file", ".csv,.tsv,.txt")];
}

function showForm() {
  const model = chosen();
  const inputs = Object.entries(model.inputs);
  const columns = [...new Set(inputs.flatMap(([, input]) => input.columns ?? []))];
  const fields = takesOneTable(model) ? [[inputs.map(([name]) => name).join(", "), { type: "series", columns }]] : inputs;
  stopRecording?.();
  $("about").textContent = `${model.id}: from ${inputs.map(([, input]) => input.type).join(" and ")} to ${model.output.type}`;
  $("fields").replaceChildren(...fields.map(([name, input]) => element("div", {}, ...field(name, input, model.data))));
  $("record").hidden = !(inputs.length === 1 && inputs[0][1].type === "audio" && navigator.mediaDevices);
  for (const id of ["answers", "findings", "status"]) $(id).replaceChildren();
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve({ b64: reader.result.slice(reader.result.lastIndexOf(",") + 1) });
    reader.readAsDataURL(file);
  });
}

function rowsOf(csv) {
  const delimiter = csv.match(/[\t;,]/)?.[0] ?? ",";
  const [names, ...rows] = csv.trim().split(/\r?\n/).map((line) => line.split(delimiter));
  return rows.map((cells) => Object.fromEntries(names.map((name, index) => [name.trim(), cells[index]])));
}

async function ask() {
  const model = chosen();
  const given = [...$("fields").children].map((own) => ({ file: own.querySelector("input")?.files[0], typed: own.querySelector("textarea")?.value }));
  if (given.some(({ file, typed }) => !file && !typed?.trim())) return showFindings([fault("there is nothing to predict for", "fill in each field")]);
  const content = { ...options(model), history: model.output.horizon > 0 };
  const inputs = Object.entries(model.inputs);
  if (takesOneTable(model)) content.table = given[0].file ? await base64(given[0].file) : given[0].typed;
  else if (inputs.length === 1 && !given[0].file) content.examples = given[0].typed.split("\n").filter((line) => line.trim());
  else {
    const value = async ([name, { type }], index) => {
      const { file, typed } = given[index];
      return [name, type === "audio" ? await base64(file) : type === "series" ? rowsOf(typed) : typed];
    };
    content.examples = [Object.fromEntries(await Promise.all(inputs.map(value)))];
  }
  $("status").textContent = "Working…";
  const { predictions = [], findings = [], error } = await call("v1/predict", content);
  if (model !== chosen()) return;
  $("status").textContent = "";
  showFindings([error, ...predictions.map((each) => each.error), ...findings], given[0].typed);
  showAnswers(predictions);
}

async function record() {
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const context = new AudioContext();
  await context.audioWorklet.addModule("recorder.js");
  const recorder = new AudioWorkletNode(context, "recorder", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  const query = new URLSearchParams({ ...options(chosen()), sample_rate: context.sampleRate, encoding: "f32le" });
  const key = btoa($("key").value).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const socket = new WebSocket(new URL(`v1/stream?${query}`, location.href.replace(/^http/, "ws")), ["seqwright", `key.${key}`]);
  const model = chosen();
  const settled = [];
  const stop = () => {
    if (stopRecording !== stop) return;
    stopRecording = recorder.port.onmessage = null;
    for (const track of microphone.getTracks()) track.stop();
    context.close();
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ finish: true }));
    else socket.close();
    $("record").textContent = "Record";
    $("record").ariaPressed = "false";
    $("status").textContent = "Finishing…";
  };
  stopRecording = stop;
  $("record").textContent = "Stop";
  $("record").ariaPressed = "true";
  $("status").textContent = "Listening…";
  showFindings([]);
  recorder.port.onmessage = ({ data }) => socket.readyState === WebSocket.OPEN && socket.send(data);
  socket.onopen = () => context.createMediaStreamSource(microphone).connect(recorder);
  socket.onerror = () => showFindings([fault("the server takes no stream", "try again in a moment")]);
  socket.onclose = () => {
    stop();
    $("status").textContent = "";
  };
  socket.onmessage = ({ data }) => {
    const { prediction, provisional, findings = [], error, ...update } = JSON.parse(data);
    if (model !== chosen()) return;
    if (error || findings.length) showFindings([error, ...findings]);
    settled.push(...(update.settled ?? []));
    const parts = prediction ? [prediction] : [...settled, ...(provisional ? [provisional] : [])];
    if (typeof parts[0]?.value !== "string" || parts[0].probabilities) return parts.length && showAnswers(parts.slice(-1));
    showAnswers([{ value: parts.map((each) => each.value).join(" ").trim(), words: parts.flatMap((each) => each.words ?? []) }]);
  };
}

async function load() {
  const { data, error, status } = await call("v1/models");
  $("sign-in").hidden = status !== 401;
  showFindings(status === 401 && !$("key").value ? [] : [error]);
  if (!data) return;
  models = data;
  $("model").replaceChildren(...models.map(({ id }) => element("option", {}, id)));
  $("choice").hidden = models.length === 1;
  $("ask").hidden = false;
  showForm();
}

async function takeFile(input) {
  const area = input.closest("div").querySelector("textarea");
  if (area && input.files[0]) area.value = await input.files[0].text();
  if (input.files[0] && $("fields").children.length === 1) await ask();
}

const instead = (action) => (event) => {
  event.preventDefault();
  action(event);
};
$("sign-in").onsubmit = instead(load);
$("ask").onsubmit = instead(ask);
$("model").onchange = showForm;
$("fields").addEventListener("change", ({ target }) => target.type === "file" && takeFile(target));
$("fields").addEventListener("input", ({ target }) => {
  if (target.matches(".table")) target.closest("div").querySelector("input").value = ""; // what is typed replaces the file
});
$("fields").addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && ask());
$("record").onclick = () => {
  if (stopRecording) stopRecording();
  else record().catch(() => showFindings([fault("the microphone cannot be opened", "allow it for this page")]));
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  const input = event.target.closest("#fields > div")?.querySelector("input") ?? $("fields").querySelector("input");
  document.body.classList.remove("dragging");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  if (!input) return;
  input.files = event.dataTransfer.files;
  takeFile(input);
};
load();
