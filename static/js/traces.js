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

export function runTraces(curve, line, inLegend) {
  const thinned = curve.min.some((low, at) => low !== curve.max[at]);
  const trace = {
    x: curve.step,
    y: curve.value,
    name: asText(line.label),
    meta: curve.run,
    legendgroup: line.group,
    showlegend: inLegend,
    mode: curve.step.length <= 3 ? "lines+markers" : "lines",
    line: { color: colour(line.colour), width: 1.6 },
    hovertemplate: `${asText(line.label)} ${asText(line.detail ?? "")}<br>%{y:.5~g} at step %{x}<extra></extra>`,
  };
  return thinned ? [band(curve.step, curve.min, curve.max, colour(line.colour, 0.2), line.group), trace] : [trace];
}
