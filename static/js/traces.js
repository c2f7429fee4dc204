// Converts the API's curves to Plotly's traces.

import { colour, escapeLabel } from "./plot.js";

const UNLISTED = { hoverinfo: "skip", showlegend: false };
/** Line styles, which tell lines apart once the eight colours repeat. */
const DASHES = ["solid", "dash", "dot"];
const placed = (values, place) => values.map((value) => (value === null ? null : place(value)));

/** Returns the shaded area between two edges, as one closed shape for each stretch without a gap. */
function band(xs, low, high, fill) {
  const x = [];
  const y = [];
  let stretch = [];
  for (let at = 0; at <= xs.length; at++) {
    if (at < xs.length && low[at] !== null && high[at] !== null) {
      stretch.push(at);
    } else if (stretch.length) {
      const back = [...stretch].reverse();
      x.push(...stretch.map((i) => xs[i]), ...back.map((i) => xs[i]), null);
      y.push(...stretch.map((i) => high[i]), ...back.map((i) => low[i]), null);
      stretch = [];
    }
  }
  return { x, y, mode: "none", fill: "toself", fillcolor: fill, ...UNLISTED };
}

function line(x, y, number, alpha, width) {
  // A point with no neighbour makes no line.
  const hasLonePoint = y.some((value, at) => value !== null && (y[at - 1] ?? null) === null && (y[at + 1] ?? null) === null);
  const color = colour(number, alpha);
  return { x, y, mode: hasLonePoint ? "lines+markers" : "lines", line: { color, width, dash: DASHES[Math.floor(number / 8) % DASHES.length] }, marker: { color, size: 4 } };
}

function hover({ label, step, value, smoothed, n, seed, step_unit: unit }, isSmoothed) {
  const seedText = n ? "mean over seeds: %{customdata[3]}" : seed === null ? "" : `seed ${escapeLabel(String(seed))}`;
  const smooth = isSmoothed ? " (smoothed %{customdata[2]:,.5~g})" : "";
  return {
    customdata: step.map((x, at) => [x, value[at], smoothed?.[at], n?.[at]]),
    hovertemplate: `${escapeLabel(label, 200)}<br><b>%{customdata[1]:,.5~g}</b>${smooth} at ${unit.replace(/s\b/g, "")} %{customdata[0]:,d}<br>${seedText}<extra></extra>`,
  };
}

/**
 * Returns the traces for runs' or groups' curves, on the axes `x` and `y`. `behind` draws them faintly, as a
 * background. Each trace's `owners` are the run and the group that it belongs to.
 */
export function curveTraces(curves, { x, y, colours, behind, overSeeds }) {
  const listed = new Set();
  // Intervals overlap, and together should not hide the lines.
  const bandOpacity = Math.min(Math.max(0.26 / curves.length, 0.05), 0.13);
  return curves.flatMap((curve) => {
    if (!curve.step.length) return [];
    const { run, group, label, n } = curve;
    const xs = x.place(curve);
    const number = colours[run] ?? colours[group] ?? 0;
    const draw = (values, alpha, width) => line(xs, placed(values, y.place), number, alpha, width);
    const [low, high] = n ? [curve.low, curve.high] : [curve.min, curve.max];
    const isSmoothed = Boolean(curve.smoothed) && !behind;
    const traces = [];
    if (low.some((edge, at) => edge !== high[at])) {
      traces.push(band(xs, placed(low, y.placeEdge), placed(high, y.placeEdge), colour(number, behind ? 0.05 : n ? bandOpacity : 0.18)));
    }
    // If a mean was downsampled and no seeds are drawn behind it, draw the seeds' extremes, so that spikes show.
    for (const edge of n && !overSeeds && curve.min.some((extreme) => extreme !== null) ? [curve.min, curve.max] : []) {
      traces.push({ ...draw(edge, 0.25, 0.6), mode: "lines", connectgaps: true, ...UNLISTED });
    }
    if (isSmoothed) traces.push({ ...draw(curve.value, 0.3, 1), ...UNLISTED });
    traces.push({
      ...(behind ? draw(curve.value, 0.35, 0.9) : draw(curve.smoothed ?? curve.value, 1, n ? 2.4 : 1.6)),
      ...hover(curve, isSmoothed),
      name: escapeLabel(label, 200),
      meta: run ?? group,
      showlegend: !behind && !listed.has(label),
    });
    listed.add(label);
    return traces.map((trace) => ({ ...trace, owners: run ? [run, group] : [group] }));
  });
}

export function profileTraces({ label, threshold, share, low, high }, number) {
  const trace = {
    ...line(threshold, share, number, 1, 2),
    name: escapeLabel(label, 200),
    hovertemplate: `${escapeLabel(label, 200)}<br>%{y:.0%} of runs score above %{x:.3~g}<extra></extra>`,
  };
  const traces = low ? [band(threshold, low, high, colour(number, 0.13)), trace] : [trace];
  return traces.map((trace) => ({ ...trace, legendgroup: String(number) }));
}
