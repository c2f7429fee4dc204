// What can be plotted of an episode. A "side" is one run's trace of it: `{name, colour, episode, columns}`.
// A series is named as its column, or `sum:COLUMN` for the running total, or `lead` for the first side's lead in return.

const GROUPS = { reward: "Reward", action: "Action", observation: "Observation", info: "Info" };
const USUAL = { action: 2, observation: 3, info: 2 };
const groupOf = (column) => column.split("/")[0];
const isNumeric = (cells) => cells.every((cell) => typeof cell !== "string");
const varies = (cells) => new Set(cells.filter((cell) => cell !== null)).size > 1 || cells[0] === null;

/** Turns rows, which are objects or lists, into an array for each column that has any value. */
export function columnsOf(names, rows) {
  const cellsOf = (name, at) => rows.map((row) => (Array.isArray(row) ? row[at] : row[name]));
  const columns = names.map((name, at) => [name, cellsOf(name, at)]);
  return new Map(columns.filter(([, cells]) => cells.some((cell) => cell !== null)));
}

const playersOf = (side) => [...new Set(side.columns.get("player") ?? [null])];
const hasLead = (sides, isPaired) => isPaired && sides.length === 2 && sides.every((side) => playersOf(side).length === 1 && side.columns.has("reward"));
const allCells = (sides, column) => sides.flatMap((side) => side.columns.get(column) ?? []);

/** Returns the series to choose from, as `[{title, series: [{id, label, sum}]}]`. `sum` names its running total. */
export function seriesGroups(sides, isPaired) {
  const columns = [...new Set(sides.flatMap((side) => [...side.columns.keys()]))];
  const rewards = [{ id: "sum:reward", label: "cumulative" }, { id: "reward", label: "each step" }];
  if (hasLead(sides, isPaired)) rewards.splice(1, 0, { id: "lead", label: "lead" });
  const ofColumn = (id) => ({
    id,
    label: id.slice(groupOf(id).length + 1) || id,
    sum: groupOf(id) === "info" && isNumeric(allCells(sides, id)) ? `sum:${id}` : undefined,
  });
  const seriesOf = (group) => (group === "reward" ? rewards : columns.filter((id) => groupOf(id) === group).map(ofColumn));
  return Object.entries(GROUPS).map(([group, title]) => ({ title, series: seriesOf(group) })).filter(({ series }) => series.length);
}

/** Chooses a few series: the return as it builds up, and the first actions, observations and `info` that change. */
export function usualSeries(sides, isPaired, infoKeys) {
  const columns = [...sides[0].columns.keys()].filter((id) => !id.includes("action_mask"));
  const first = (group) => {
    const named = group === "info" ? infoKeys.map((key) => `info/${key}`).filter((id) => columns.includes(id)) : [];
    const own = columns.filter((id) => groupOf(id) === group);
    const changing = own.filter((id) => isNumeric(allCells(sides, id)) && varies(allCells(sides, id)));
    const chosen = [...new Set([...named, ...(changing.length || group !== "action" ? changing : own)])];
    // All of a short vector, such as CartPole's, is better than all but one of it.
    const isVector = chosen.every((id) => /^\w+\/\d+$/.test(id));
    return chosen.slice(0, USUAL[group] + (isVector && chosen.length === USUAL[group] + 1 ? 1 : 0));
  };
  const lead = hasLead(sides, isPaired) && varies(leadLine(sides).y.concat(0));
  return ["sum:reward", lead ? "lead" : "reward", ...Object.keys(USUAL).flatMap(first)];
}

function runningTotal(cells) {
  let total = 0;
  return cells.map((cell) => (total += typeof cell === "number" ? cell : 0));
}

/** Returns a line for each of a side's players. */
function linesOfSide(side, id) {
  const isSum = id.startsWith("sum:");
  const cells = side.columns.get(isSum ? id.slice(4) : id);
  if (!cells) return [];
  const [steps, owners, players] = [side.columns.get("step"), side.columns.get("player"), playersOf(side)];
  return players.map((player, style) => {
    const own = (values) => (owners ? values.filter((_, at) => owners[at] === player) : values);
    const y = isSum ? runningTotal(own(cells)) : own(cells);
    return { x: own(steps), y, colour: side.colour, style, player: players.length > 1 ? player : null };
  });
}

/** The difference in cumulative reward. A side whose episode has ended keeps its return. */
function leadLine(sides) {
  const [own, other] = sides.map((side) => linesOfSide(side, "sum:reward")[0]);
  const x = [...new Set([...own.x, ...other.x])].sort((a, b) => a - b);
  const held = (line) => {
    const totals = new Map(line.x.map((step, at) => [step, line.y[at]]));
    let last = 0;
    return x.map((step) => (last = totals.get(step) ?? last));
  };
  const [ahead, behind] = [held(own), held(other)];
  return { x, y: ahead.map((total, at) => total - behind[at]), colour: sides[0].colour, style: 0, player: null, isFilled: true };
}

const sameCells = (a, b) => a.length === b.length && a.every((cell, at) => cell === b[at]);

/** Returns one plot: `{id, title, note, lines}`. Where both sides have the same values, they share a grey line. */
export function panelOf(id, sides, isPaired) {
  if (id === "lead") {
    const lines = hasLead(sides, isPaired) ? [leadLine(sides)] : [];
    return { id, title: "lead", note: lines.length ? `in cumulative reward, over ${sides[1].name}` : "needs another run on the same episode", lines };
  }
  const title = id.startsWith("sum:") ? `cumulative ${id.slice(4)}` : id;
  const bySide = sides.map((side) => linesOfSide(side, id));
  const [own, other] = bySide;
  if (!bySide.flat().length) return { id, title, note: "is not in this episode", lines: [] };
  const isShared = other?.length === own.length && own.every((line, at) => sameCells(line.y, other[at].y) && sameCells(line.x, other[at].x));
  if (isShared && isPaired) return { id, title, note: "the same for both", lines: own.map((line) => ({ ...line, colour: 6 })) };
  return { id, title, note: "", lines: bySide.flat() };
}
