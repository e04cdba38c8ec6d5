// Unified diffs, drawn in one column or in two.
import { el } from "./dom.js";

const kinds = { "+": "added", "-": "removed" };

const hunks = (diff) => diff.split(/^@@.*\n/m).slice(1).map((hunk) => hunk.replace(/\n$/, "").split("\n"));

const line = (text) => (text === undefined ? el("div.line.absent") : el(`div.line.${kinds[text[0]] ?? "same"}`, el("span.sign", text[0]), el("span", text.slice(1))));

export const unified = (diff) => el("div.diff", hunks(diff).map((lines) => el("div.hunk", lines.map(line))));

export const sideBySide = (diff) => el("div.diff.split", hunks(diff).map((lines) => el("div.hunk", pairs(lines).flat().map(line))));

// pairs puts each run of removed lines beside the added ones that follow it.
function pairs(lines) {
  const rows = [];
  let open = 0; // the first row that has no right side yet
  for (const text of lines) {
    if (text[0] === "-") rows.push([text, undefined]);
    else if (text[0] === "+") (rows[open++] ??= [undefined, undefined])[1] = text;
    else open = rows.push([text, text]);
  }
  return rows;
}
