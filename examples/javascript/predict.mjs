// Predict values or classes for the one sequence in a CSV file: node predict.mjs MODEL.onnx EXAMPLE.csv
// `predict` uses nothing of Node's, so it runs in a browser as it is.
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";

// Return the export's metadata. ONNX Runtime Web does not hand it out, so this walks the file's top-level fields.
function metadata(bytes) {
  function* fields(message) {
    let at = 0;
    const varint = () => {
      let value = 0;
      for (let scale = 1, more = true; more; scale *= 128) {
        more = message[at] >= 128;
        value += (message[at++] % 128) * scale;
      }
      return value;
    };
    while (at < message.length) {
      const [tag, value] = [varint(), varint()];
      if (tag % 8 === 2) yield [tag >> 3, message.subarray(at, (at += value))];
    }
  }
  const entries = [...fields(bytes)].filter(([number]) => number === 14); // `metadata_props`
  const pairs = entries.map(([, entry]) => [...fields(entry)].map(([, text]) => new TextDecoder().decode(text)));
  return Object.fromEntries(pairs.map(([key, json]) => [key, JSON.parse(json)]));
}

// `rows` are objects with a key for each column. Return a list of answers: one, or one for each step.
async function predict(bytes, rows) {
  const { inputs, output, window } = metadata(bytes);
  if (output.transitions) throw new Error("a CRF needs the Viterbi path, as in `python/classes.py`");
  const recent = window && output.per !== "step" ? rows.slice(-window) : rows;
  const feed = {};
  for (const [name, { columns, categories }] of Object.entries(inputs)) {
    const channels = (row) => [
      ...columns.map((column) => parseFloat(row[column])), // NaN if it is missing
      ...Object.entries(categories).flatMap(([column, values]) => values.map((value) => Number(row[column] === value))),
    ];
    const values = Float32Array.from(recent.flatMap(channels));
    feed[name] = new ort.Tensor("float32", values, [1, recent.length, values.length / recent.length]);
    feed[`${name}_lengths`] = new ort.Tensor("int64", [BigInt(recent.length)], [1]);
  }
  const session = await ort.InferenceSession.create(bytes);
  const { data, dims } = (await session.run(feed)).output;
  const width = dims.at(-1);
  const steps = Array.from({ length: data.length / width }, (_, step) => [...data.slice(step * width, (step + 1) * width)]);
  if (output.type === "values") return steps;
  const isChosen = (scores, index) => (output.sets ? scores[index] > 0.5 : index === scores.indexOf(Math.max(...scores)));
  return steps.map((scores) => output.classes.filter((_, index) => isChosen(scores, index)));
}

const [model, table] = process.argv.slice(2);
const [names, ...lines] = readFileSync(table, "utf8").trim().split(/\r?\n/).map((line) => line.split(","));
const rows = lines.map((cells) => Object.fromEntries(names.map((name, index) => [name, cells[index]])));
ort.env.wasm.numThreads = 1;
for (const answer of await predict(readFileSync(model), rows)) console.log(answer.join(","));
