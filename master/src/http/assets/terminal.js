// Reads a program's output as a terminal would show it: colours are kept, redrawn lines are overwritten, and every
// other control is dropped. The result is only ever text and a fixed set of styles.

/**
 * @typedef {{colour?: string, ground?: string, bold?: boolean, dim?: boolean, italic?: boolean, underline?: boolean}} Look
 * @typedef {{text: string, look: Look}} Run
 */

/* eslint-disable no-control-regex -- these are the controls */
const TOKEN = new RegExp(
  [
    /([^\x00-\x08\x0a-\x1f\x7f-\x9f]+)/, // text
    /\x1b\[([0-?]*)[ -/]*([@-~]|$)/, // a command, with its parameters
    /\x1b[\]PX^_][^\x07\x1b\n]*/, // a string, such as a window's title
    /\x1b[ -/]*[0-~]?/,
    /[^]/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);
/* eslint-enable no-control-regex */

/** @type {Look} */
const PLAIN = {};
/** What each code of a change of style sets, apart from colours. @type {Record<number, Look>} */
const EFFECTS = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  22: { bold: false, dim: false },
  23: { italic: false },
  24: { underline: false },
  39: { colour: undefined },
  49: { ground: undefined },
};

/** One of the 256 numbered colours: the named ones twice, a cube, and greys. @param {number} number */
function numbered(number) {
  if (number < 16) return `var(--ansi-${number % 8})`;
  if (number > 231) return "var(--muted)";
  const steps = [36, 6, 1].map((unit) => Math.floor((number - 16) / unit) % 6);
  return mixed(steps.map((step) => step * 51));
}

/** A program cannot know the theme, so its own colours are drawn towards the text's. @param {number[]} parts */
const mixed = (parts) => `color-mix(in srgb, rgb(${parts.join(" ")}) 55%, var(--text))`;

/** @param {Look} look @param {string} parameters */
function restyle(look, parameters) {
  const codes = parameters.replace("::", ":").split(/[;:]/).map(Number);
  for (let code; (code = codes.shift()) !== undefined;) {
    const [tens, units] = [Math.floor(code / 10), code % 10];
    const part = { 3: "colour", 9: "colour", 4: "ground", 10: "ground" }[tens];
    if (code === 0) look = PLAIN;
    else if (!part || units === 9) look = { ...look, ...EFFECTS[code] };
    else if (units < 8) look = { ...look, [part]: numbered(units) };
    else look = { ...look, [part]: codes.shift() === 5 ? numbered(codes.shift() ?? 0) : mixed(codes.splice(0, 3)) };
  }
  return look;
}

/** Adds text to some runs. @param {Run[]} runs @param {string} text @param {Look} look */
function append(runs, text, look) {
  const last = runs.at(-1);
  if (last?.look === look) last.text += text;
  else if (text) runs.push({ text, look });
}

class Line {
  text = "";
  /** Of each character. @type {Look[]} */
  looks = [];

  /** @param {number} column @param {string} text @param {Look} look */
  put(column, text, look) {
    const [length, end] = [this.text.length, column + text.length];
    if (column === length) this.text += text;
    else this.text = this.text.slice(0, column).padEnd(column) + text + this.text.slice(end);
    this.looks.length = this.text.length;
    this.looks.fill(PLAIN, length, column).fill(look, column, end);
  }

  /** @param {number} column */
  cut(column) {
    this.text = this.text.slice(0, column);
    this.looks.length = this.text.length;
  }

  /** @param {Run[]} runs */
  addTo(runs) {
    for (let [start, end] = [0, 1]; end <= this.text.length; end++) {
      if (this.looks[end] === this.looks[start]) continue;
      append(runs, this.text.slice(start, end), this.looks[start]);
      start = end;
    }
  }
}

/**
 * What is left on the screen.
 * @param {string} output @param {number} most Earlier lines are left out past this many characters.
 */
export function screen(output, most) {
  const lines = [new Line()];
  let [row, column, look] = [0, 0, PLAIN];
  for (const [token, text, parameters, command] of output.matchAll(TOKEN)) {
    if (text) {
      lines[row].put(column, text, look);
      column += text.length;
    } else if (token === "\n") {
      lines[++row] ??= new Line();
      column = 0;
    } else if (token === "\r" || (command === "G" && Number(parameters) <= 1)) column = 0;
    else if (token === "\b") column = Math.max(0, column - 1);
    else if (command === "A") row = Math.max(0, row - (Number(parameters) || 1));
    else if (command === "K") lines[row].cut(Number(parameters) ? 0 : column);
    else if (command === "m") look = restyle(look, parameters);
  }
  let [first, size] = [lines.length, 0];
  while (first > 0 && size < most) size += lines[--first].text.length + 1;
  /** @type {Run[]} */
  const runs = [];
  lines.slice(first).forEach((line, at) => {
    if (at > 0) append(runs, "\n", PLAIN);
    line.addTo(runs);
  });
  return { runs, size, isWhole: first === 0 };
}
