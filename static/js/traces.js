// From the API's curves to Plotly's traces.

import { asText, colour } from "./plot.js";

/** The area between two edges, as one closed shape for each stretch without a gap. */
export function band(steps, low, high, fill, group) {
  const x = [];
  const y = [];
  let stretch = [];
  for (let at = 0; at <= steps.length; at++) {
    if (at < steps.length && low[at] !== null && high[at] !== null) {
      stretch.push(at);
    } else if (stretch.length) {
      const back = [...stretch].reverse();
      x.push(...stretch.map((i) => steps[i]), ...back.map((i) => steps[i]), null);
      y.push(...stretch.map((i) => high[i]), ...back.map((i) => low[i]), null);
      stretch = [];
    }
  }
  return { x, y, mode: "none", fill: "toself", fillcolor: fill, hoverinfo: "skip", showlegend: false, legendgroup: group };
}

function line(x, y, number, alpha, width) {
  // A point with no neighbour makes no line.
  const alone = y.some((value, at) => value !== null && (y[at - 1] ?? null) === null && (y[at + 1] ?? null) === null);
  const color = colour(number, alpha);
  return { x, y, mode: alone ? "lines+markers" : "lines", line: { color, width }, marker: { color, size: 4 } };
}

/** For runs' or groups' curves. `behind` draws them faintly, as the background of others. */
export function curveTraces(curves, colours, behind, overSeeds) {
  const listed = new Set();
  return curves.flatMap((curve) => {
    if (!curve.step.length) return [];
    const { step, value, smoothed, group, n } = curve;
    const number = colours[curve.run] ?? colours[group] ?? 0;
    const [low, high] = n ? [curve.low, curve.high] : [curve.min, curve.max];
    const traces = [];
    if (low.some((edge, at) => edge !== high[at])) {
      traces.push(band(step, low, high, colour(number, behind ? 0.06 : n ? 0.1 : 0.2), group));
    }
    // Where a mean was thinned and no seeds are drawn behind it, their extremes are, so that spikes show.
    for (const edge of n && !overSeeds && curve.min.some((each) => each !== null) ? [curve.min, curve.max] : []) {
      const faint = { ...line(step, edge, number, 0.35, 0.7), mode: "lines", connectgaps: true };
      traces.push({ ...faint, hoverinfo: "skip", showlegend: false, legendgroup: group });
    }
    if (smoothed && !behind) {
      traces.push({ ...line(step, value, number, 0.3, 1), hoverinfo: "skip", showlegend: false, legendgroup: group });
    }
    const who = n ? "mean of %{customdata} seeds" : curve.seed === null ? "" : `seed ${asText(String(curve.seed))}`;
    traces.push({
      ...(behind ? line(step, value, number, 0.4, 1) : line(step, smoothed ?? value, number, 1, n ? 2.4 : 1.6)),
      name: asText(curve.label),
      meta: curve.run ?? group,
      customdata: n,
      legendgroup: group,
      showlegend: !behind && !listed.has(group),
      hovertemplate: `${asText(curve.label)}<br>%{y:,.5~g} at step %{x}<br>${who}<extra></extra>`,
    });
    listed.add(group);
    return traces;
  });
}

/** Limits for the value axis that hold every value, with some room for the intervals around them. */
export function extent(curves, marks) {
  let [least, most] = [Infinity, -Infinity];
  const values = curves.flatMap((curve) => [...curve.value, ...curve.min, ...curve.max]);
  for (const value of values.concat(marks.map((mark) => mark.value ?? null))) {
    if (value !== null) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  // Plotly gives a constant a range of 1 either way, in which a learning rate reads as zero.
  if (least === most && least !== 0) return { clipmin: least - Math.abs(least) / 2, clipmax: most + Math.abs(most) / 2 };
  const room = (most - least) * 0.12;
  return room > 0 && curves.some((curve) => curve.n) ? { clipmin: least - room, clipmax: most + room } : {};
}

export function profileTraces({ label, threshold, share, low, high }, number) {
  const trace = {
    ...line(threshold, share, number, 1, 2),
    name: asText(label),
    legendgroup: String(number),
    hovertemplate: `${asText(label)}<br>%{y:.0%} of runs score above %{x:.3~g}<extra></extra>`,
  };
  return low ? [band(threshold, low, high, colour(number, 0.13), String(number)), trace] : [trace];
}
